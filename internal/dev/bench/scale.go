package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	smallRing = 64 << 20
	// idleTarget is the most of a core that an idle collector should take.
	idleTarget = 0.02
	// idleAfter is how long a collector needs to fall idle: it polls a new stream often for a second.
	idleAfter = 1100 * time.Millisecond
)

// Scale measures how the cost of a record changes with the ring's size and the
// number of streams, and what idle streams cost.
func Scale(ctx context.Context, duration time.Duration, largeRing int64, streams int) (c *Comparison, err error) {
	need := smallRing + largeRing + 2*int64(streams)*smallRing
	free, known := host.AvailableMemory()
	if known && need > free {
		return nil, fmt.Errorf("the rings need %s, and %s of memory is free: lower --ring or --streams", units.Size(need), units.Size(free))
	}
	shapes := []struct {
		streams int
		size    int64
	}{{1, smallRing}, {1, largeRing}, {streams, smallRing}}
	var all rings
	defer func() { err = errors.Join(err, all.Close()) }()
	var readers, responders []stage
	for _, shape := range shapes {
		r, err := newRings(shape.streams, shape.size)
		if err != nil {
			return nil, err
		}
		all = append(all, r...)
		suffix := fmt.Sprintf("-%dx%s", shape.streams, units.Size(shape.size))
		responder, err := responderStage("responder"+suffix, r)
		if err != nil {
			return nil, err
		}
		responders = append(responders, responder)
		readers = append(readers, newFilledRings(r).readerStage("reader"+suffix))
	}
	c = newComparison()
	for _, stages := range [][]stage{readers, responders} { // one after the other, since they share the rings
		results, err := interleave(ctx, duration/2, stages...)
		if err != nil {
			return nil, err
		}
		c.Results = append(c.Results, results...)
	}
	c.faster(readers[1].name, readers[0].name, 0.8)
	c.faster(readers[2].name, readers[0].name, 0.8)
	c.faster(responders[1].name, responders[0].name, 0.8)
	c.faster(responders[2].name, responders[0].name, 0.9)

	memory := engine.NewMemory(0, false)
	defer func() { err = errors.Join(err, memory.Close()) }()
	if err := c.addIdle(ctx, "idle", memory, duration/2, streams); err != nil {
		return nil, err
	}
	return c, c.addIdle(ctx, "idle-nic", nicLike{memory}, duration/2, streams)
}

// nicLike hides an engine's optional methods. Like a NIC, it cannot wake the collector when a record arrives.
type nicLike struct{ engine.Engine }

func (c *Comparison) addIdle(ctx context.Context, name string, eng engine.Engine, duration time.Duration, streams int) error {
	share, err := idleShare(ctx, eng, duration, streams)
	if err != nil {
		return err
	}
	note := fmt.Sprintf("%.2f%% of a core for %d streams", 100*share, streams)
	c.Results = append(c.Results, Result{Name: name, Note: &note})
	c.Ratios = append(c.Ratios, Ratio{Name: "2% of a core / " + name, Value: idleTarget / max(share, 1e-6), Target: 1})
	return nil
}

// idleShare returns the share of a core that this process takes while it is a collector with nothing to do.
func idleShare(ctx context.Context, eng engine.Engine, duration time.Duration, streams int) (share float64, err error) {
	c, err := collector.Start(collector.Config{}, eng)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	for i := range streams {
		source := &api.Source{
			Switch: fmt.Sprint(i), Form: api.Form_FORM_V2_IPV4, Transport: api.Transport_TRANSPORT_UC,
			Mac: benchPath.SrcMAC.String(), Address: benchPath.Src.String(),
		}
		_, err := service.New(c).OpenStream(context.WithoutCancel(ctx), &api.OpenStreamRequest{RequestId: "idle", Source: source})
		if err != nil {
			return 0, err
		}
	}
	time.Sleep(idleAfter)
	before := host.ProcessCPU(os.Getpid())
	time.Sleep(duration)
	used := host.ProcessCPU(os.Getpid()) - before

	open := 0
	for _, s := range service.New(c).Status(0).GetStreams() {
		if s.GetClosed() == nil {
			open++
		}
	}
	if open != streams {
		return 0, fmt.Errorf("the idle collector has %d of %d streams open", open, streams)
	}
	return float64(used) / float64(duration), nil
}
