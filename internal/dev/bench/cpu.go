package bench

import (
	"context"
	"errors"
	"time"

	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/store"
)

const (
	// cpuRing is larger than a CPU's cache.
	cpuRing = 256 << 20
	// summedPackets is how many different packets the CRC stages sum.
	summedPackets = 64
)

// CPU measures each stage on one core, beside the same work in plain Go.
func CPU(ctx context.Context, duration time.Duration) (c *Comparison, err error) {
	r, err := newRings(3, cpuRing)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()

	packets := samplePackets(r[0])
	stages := icrcStages(packets)
	isal, isalErr := isalStage(packets)
	if isalErr == nil {
		stages = append(stages, isal)
	}

	responder, err := responderStage("responder", rings{r[0]})
	if err != nil {
		return nil, err
	}
	stages = append(stages, responder, naiveResponderStage(r[1]))

	filled := newFilledRings(rings{r[2]})
	stages = append(stages, filled.readerStage("reader"))
	stages = append(stages, baselineStages(filled[0])...)

	link := new(samplingLink)
	rig, err := demo.StartRig(ctx, rigOptions(link, store.MinRingSize))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()
	rig.StopController()
	stages = append(stages, generatorStage(rig.Switch, link))

	results, err := interleave(ctx, duration, stages...)
	if err != nil {
		return nil, err
	}
	c = newComparison(results...)
	if isalErr != nil {
		c.Results = append(c.Results, skipped("icrc-isal", isalErr))
	}
	c.faster("icrc", "icrc-isal", 1.4)
	c.faster("icrc", "icrc-naive", 2.5)
	c.faster("responder", "responder-naive", 2.5)
	c.faster("reader", "reader-naive", 3)
	c.faster("reader", "copy", 0.7)
	return c, nil
}

// samplePackets returns the packets of the first frames to a ring.
func samplePackets(ring *store.Ring) (packets [][]byte) {
	source := newFrameSource(rings{ring}, make([]engine.Endpoint, 1))
	source.next()
	for _, frame := range source.frames[:summedPackets] {
		packets = append(packets, packetOf(frame))
	}
	return packets
}
