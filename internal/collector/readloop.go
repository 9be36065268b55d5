package collector

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
)

// Behind a NIC, a loop naps for a quarter of the time in which a full 100 GbE port fills
// a ring, and for half of it once idle. An engine that notifies wakes it when it must.
const (
	minNap, maxNap         = 50 * time.Microsecond, 20 * time.Millisecond
	minIdleNap, maxIdleNap = 5 * time.Millisecond, 100 * time.Millisecond
	napPerSlot             = 5 * time.Nanosecond
	notifiedNapPerSlot     = 40 * time.Nanosecond

	idleAfter = time.Second
)

// readLoop polls its share of the streams from one goroutine, so that idle
// streams cost one wake-up between them.
type readLoop struct {
	nap, idleNap time.Duration
	wake         chan struct{}
	// credit is how many more frames may come before the loop is woken. Each round renews it.
	credit    atomic.Int64
	allowance int64

	editMu  sync.Mutex
	streams atomic.Pointer[[]*stream] // replaced, never changed
}

func newReadLoop(slots uint64, notified bool) *readLoop {
	nap, idleNap := time.Duration(slots)*napPerSlot, time.Duration(slots)*2*napPerSlot
	if notified {
		nap, idleNap = time.Duration(slots)*notifiedNapPerSlot, maxIdleNap
	}
	l := &readLoop{nap: min(max(nap, minNap), maxNap), idleNap: min(max(idleNap, minIdleNap), maxIdleNap), wake: make(chan struct{}, 1), allowance: int64(slots / 8)}
	l.streams.Store(new([]*stream))
	return l
}

// written tells the loop of frames that an engine has handled.
func (l *readLoop) written(frames int) {
	if l.credit.Add(-int64(frames)) < 0 {
		l.ring()
	}
}

func (l *readLoop) ring() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *readLoop) load() int { return len(*l.streams.Load()) }

func (l *readLoop) add(s *stream) {
	l.edit(func(streams []*stream) []*stream { return append(streams, s) })
	l.ring()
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
	timer := time.NewTimer(l.idleNap)
	defer timer.Stop()
	for {
		now, more := time.Now(), false
		idle, streams := now.Sub(active) >= idleAfter, *l.streams.Load()
		if l.credit.Store(l.allowance); idle {
			l.credit.Store(0)
		}
		for _, s := range streams {
			moved, again := s.poll(now)
			if more = more || again; moved {
				active, idle = now, false
			}
		}
		switch {
		case more || !idle && l.nap < time.Millisecond: // shorter than a timer can wait
			if !more {
				host.Nap(l.nap)
			}
			select {
			case <-stop:
				return
			default:
				continue
			}
		case len(streams) == 0:
			timer.Stop()
		case idle:
			timer.Reset(l.idleNap)
		default:
			timer.Reset(l.nap)
		}
		select {
		case <-stop:
			return
		case <-l.wake:
			active = time.Now() // frames have come, or a new stream is about to be written to
		case <-timer.C:
		}
	}
}
