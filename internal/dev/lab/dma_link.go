package lab

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/roce"
)

// DMALink stands in for a switch's chip, the wire and a NIC together: no frame is
// made, and the collector does only what it does behind a NIC. Like a NIC, it
// cannot write to a file on disk. It is its own engine.
type DMALink struct {
	// MAC and Addr, if set, are the addresses that the switch sends to.
	MAC  roce.MAC
	Addr netip.Addr

	mu      sync.Mutex
	placers []*Placer // one for each open stream
	epoch   uint32
}

// Connect implements demo.Link.
func (l *DMALink) Connect(t *config.Telemetry, _ func([]byte)) (engine.Engine, error) {
	t.Addr = demo.DocumentationAddr(t)
	if !l.Addr.IsValid() {
		l.Addr = t.Addr.Next()
	}
	return dmaEngine{l}, nil
}

// Send implements demo.Link. It discards the frames.
func (*DMALink) Send([][]byte) {}

// Close implements demo.Link.
func (*DMALink) Close() {}

// Epoch returns the epoch of the stream that was opened last.
func (l *DMALink) Epoch() uint32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epoch
}

// Play places records at a rate, in each stream in turn, and has the switch count
// them as sent. With a nil source it repeats a few records, which is faster.
func (l *DMALink) Play(
	ctx context.Context, sw *softswitch.Switch, rate float64, count uint64, source softswitch.RecordSource,
) softswitch.Played {
	const batch = 4 * placerRecords
	turn := 0
	played, _ := softswitch.Pace(ctx, rate, count, batch, func(n int) (int, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.placers) == 0 {
			return 0, nil
		}
		turn++
		placer := l.placers[turn%len(l.placers)]
		first, installed := sw.CountAsSent(placer.epoch, uint64(n))
		switch {
		case !installed:
			return 0, nil
		case source == nil:
			placer.Place(first, uint64(n), softswitch.Clock(time.Now()))
		default:
			placer.PlaceFrom(source, first, uint64(n))
		}
		return n, nil
	})
	return played
}

type dmaEngine struct{ link *DMALink }

func (e dmaEngine) Open(_ engine.Peer, region engine.Region) (engine.QueuePair, error) {
	if !region.Pinnable() {
		return nil, engine.ErrCannotPin
	}
	e.link.mu.Lock()
	defer e.link.mu.Unlock()
	placer := NewPlacer(region.Bytes, region.Epoch)
	e.link.placers = append(e.link.placers, placer)
	e.link.epoch = region.Epoch
	endpoint := engine.Endpoint{MAC: e.link.MAC, Addr: e.link.Addr, QP: 2, VA: engine.ChooseVA(len(region.Bytes))}
	return dmaQP{e.link, placer, endpoint}, nil
}

func (dmaEngine) Flush()                {}
func (dmaEngine) Device() engine.Device { return engine.Device{Engine: "dma", Name: "this process"} }
func (dmaEngine) Close() error          { return nil }

type dmaQP struct {
	link     *DMALink
	placer   *Placer
	endpoint engine.Endpoint
}

func (q dmaQP) Endpoint() engine.Endpoint   { return q.endpoint }
func (dmaQP) Causes() (engine.Causes, bool) { return engine.Causes{}, false }
func (dmaQP) Err() error                    { return nil }

func (q dmaQP) Close() error {
	q.link.mu.Lock()
	defer q.link.mu.Unlock()
	q.link.placers = slices.DeleteFunc(q.link.placers, func(p *Placer) bool { return p == q.placer })
	return nil
}
