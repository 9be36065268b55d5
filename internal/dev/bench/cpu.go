package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// cpuRing is larger than a CPU's cache.
const cpuRing = 256 << 20

// CPU measures each stage on one core, beside its plain twin.
func CPU(ctx context.Context, duration time.Duration) (c *Comparison, err error) {
	r, err := newRings(3, cpuRing)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	source := newFrameSource(r[:1], make([]engine.Endpoint, 1))
	source.next()
	packets := make([][]byte, 64)
	for i := range packets {
		packets[i] = source.frames[i][benchPath.PacketOffset() : len(source.frames[i])-4]
	}
	stages := icrcStages(packets)
	isal, isalErr := isalStage(packets)
	if isalErr == nil {
		stages = append(stages, isal)
	}
	responder, err := responderStage("responder", r[:1])
	if err != nil {
		return nil, err
	}
	rig, err := demo.StartRig(ctx, demo.RigOptions{Name: "bench", Link: new(lab.DMALink), Form: roce.V2IPv4, Transport: roce.UC, Collector: collector.Config{RingSize: store.MinRingSize}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()
	g := newReading(r[2:])
	sender := stage{name: "generator", size: recordStep, step: func() int { return int(rig.Switch.Flood(context.WithoutCancel(ctx), 0, recordStep).Packets) }}
	results, err := interleave(ctx, duration, slices.Concat(stages, []stage{responder, naiveResponderStage(r[1:2]), g.stage("reader", g.read)}, g.baselines(), []stage{sender})...)
	if c = newComparison(results...); isalErr != nil {
		c.Results = append(c.Results, skipped("icrc-isal", isalErr))
	}
	c.faster("icrc", "icrc-isal", 1.4)
	c.faster("icrc", "icrc-naive", 2.5)
	c.faster("responder", "responder-naive", 2.5)
	c.faster("reader", "reader-naive", 3)
	c.faster("reader", "copy", 0.5)
	return c, err
}

// Scale measures how the cost of a record changes with the ring's size and the
// number of streams, and what idle streams cost.
func Scale(ctx context.Context, duration time.Duration, largest int64, streams int) (c *Comparison, err error) {
	const smallest = 64 << 20
	need := smallest + largest + 2*int64(streams)*smallest
	if free, known := host.AvailableMemory(); known && need > free {
		return nil, fmt.Errorf("the rings need %s, and %s of memory is free: lower --ring or --streams", units.Size(need), units.Size(free))
	}
	var readers, responders []stage
	for _, shape := range []struct {
		streams int
		size    int64
	}{{1, smallest}, {1, largest}, {streams, smallest}} {
		r, ringErr := newRings(shape.streams, shape.size)
		if ringErr != nil {
			return nil, ringErr
		}
		defer func() { err = errors.Join(err, r.close()) }()
		name := fmt.Sprintf("-%dx%s", shape.streams, units.Size(shape.size))
		responder, err := responderStage("responder"+name, r)
		if err != nil {
			return nil, err
		}
		g := newReading(r)
		readers, responders = append(readers, g.stage("reader"+name, g.read)), append(responders, responder)
	}
	c = newComparison()
	for _, stages := range [][]stage{readers, responders} { // one after the other, since they share the rings
		results, err := interleave(ctx, duration/2, stages...)
		if err != nil {
			return nil, err
		}
		c.Results = append(c.Results, results...)
		c.faster(stages[1].name, stages[0].name, 0.8)
		c.faster(stages[2].name, stages[0].name, 0.8)
	}
	link := engine.NewMemory(0, false)
	defer func() { err = errors.Join(err, link.Close()) }()
	for i, eng := range []engine.Engine{link, struct{ engine.Engine }{link}} { // the second cannot notify, as a NIC cannot
		share, err := idleShare(ctx, eng, duration/2, streams)
		if err != nil {
			return nil, err
		}
		name := []string{"idle", "idle-nic"}[i]
		c.Results = append(c.Results, Result{Name: name, Note: new(fmt.Sprintf("%.2f%% of a core for %d streams", 100*share, streams))})
		c.Ratios = append(c.Ratios, Ratio{"2% of a core / " + name, 0.02 / max(share, 1e-6), 1})
	}
	return c, nil
}

// idleShare returns the share of a core that this process takes while it is a collector with nothing to do.
func idleShare(ctx context.Context, eng engine.Engine, duration time.Duration, streams int) (share float64, err error) {
	c, err := collector.Start(collector.Config{}, eng)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	for i := range streams {
		if _, err := service.New(c).OpenStream(context.WithoutCancel(ctx), &api.OpenStreamRequest{RequestId: "idle", Source: &api.Source{
			Switch: fmt.Sprint(i), Form: api.Form_FORM_V2_IPV4, Transport: api.Transport_TRANSPORT_UC, Mac: benchPath.SrcMAC.String(), Address: benchPath.Src.String(),
		}}); err != nil {
			return 0, err
		}
	}
	time.Sleep(1100 * time.Millisecond) // a new stream is watched closely for a second
	before := host.ProcessCPU(os.Getpid())
	time.Sleep(duration)
	return float64(host.ProcessCPU(os.Getpid())-before) / float64(duration), nil
}
