package collector

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/host"
)

const (
	// A busy loop naps for a quarter of the time that a full 100 GbE port needs
	// to fill a ring, within these bounds.
	minNap, maxNap = 50 * time.Microsecond, time.Millisecond
	napPerSlot     = 5 * time.Nanosecond

	// After idleAfter with no record, the loop looks only every idleNap.
	idleAfter, idleNap = time.Second, 5 * time.Millisecond
)

// readLoop polls its share of the streams from one goroutine, so that idle
// streams cost one wake-up between them.
type readLoop struct {
	nap     time.Duration
	wake    chan struct{}
	editMu  sync.Mutex
	streams atomic.Pointer[[]*stream] // replaced, never changed
}

func newReadLoop(slots uint64) *readLoop {
	l := &readLoop{nap: min(max(time.Duration(slots)*napPerSlot, minNap), maxNap), wake: make(chan struct{}, 1)}
	l.streams.Store(new([]*stream))
	return l
}

func (l *readLoop) load() int { return len(*l.streams.Load()) }

func (l *readLoop) add(s *stream) {
	l.edit(func(streams []*stream) []*stream { return append(streams, s) })
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *readLoop) remove(s *stream) {
	l.edit(func(streams []*stream) []*stream {
		return slices.DeleteFunc(streams, func(other *stream) bool { return other == s })
	})
}

func (l *readLoop) edit(change func([]*stream) []*stream) {
	l.editMu.Lock()
	defer l.editMu.Unlock()
	streams := change(slices.Clone(*l.streams.Load()))
	l.streams.Store(&streams)
}

func (l *readLoop) run(stop <-chan struct{}) {
	var active time.Time
	idle := time.NewTimer(idleNap)
	defer idle.Stop()
	for {
		now, more := time.Now(), false
		streams := *l.streams.Load()
		for _, s := range streams {
			moved, again := s.poll(now)
			if more = more || again; moved {
				active = now
			}
		}
		if now.Sub(active) < idleAfter || more {
			if !more {
				host.Nap(l.nap)
			}
			select {
			case <-stop:
				return
			default:
				continue
			}
		}
		if idle.Stop(); len(streams) > 0 {
			idle.Reset(idleNap)
		}
		select {
		case <-stop:
			return
		case <-l.wake:
			active = time.Now() // a new stream is about to be written to
		case <-idle.C:
		}
	}
}
