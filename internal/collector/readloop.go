package collector

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
)

// A NIC tells nobody that it wrote, so behind one a loop must look in time. It naps for a quarter of the time
// in which a full 100 GbE port fills a ring, and for half of that time once it is idle. Behind an
// engine that notifies, it naps for longer, since the engine wakes it before a ring can fill.
const (
	napPerSlot         = 5 * time.Nanosecond
	notifiedNapPerSlot = 40 * time.Nanosecond

	minNap     = 50 * time.Microsecond
	maxNap     = 20 * time.Millisecond
	minIdleNap = 5 * time.Millisecond
	maxIdleNap = 100 * time.Millisecond

	// cachedRecords is about how many of the records that an engine has just written are still in the CPU's cache.
	cachedRecords = 8192

	// idleAfter is how long a loop goes without records before it is idle.
	idleAfter = time.Second
	// shortestTimer is the least that a Go timer can wait.
	shortestTimer = time.Millisecond
)

// readLoop polls its share of the streams from one goroutine, so that idle
// streams cost one wake-up between them.
type readLoop struct {
	nap     time.Duration
	idleNap time.Duration
	woken   chan struct{}

	// credit is how many more frames may come before the loop is woken. Each round sets it
	// to fullCredit, or to 0 if the loop is idle.
	credit     atomic.Int64
	fullCredit int64

	editMu  sync.Mutex
	streams atomic.Pointer[[]*stream] // the list is replaced, never changed
}

// newReadLoop returns a loop for rings of so many slots. notified says that the engine will call written.
func newReadLoop(slots uint64, notified bool) *readLoop {
	nap := time.Duration(slots) * napPerSlot
	idleNap := 2 * nap
	if notified {
		nap = time.Duration(slots) * notifiedNapPerSlot
		idleNap = maxIdleNap
	}
	l := &readLoop{
		nap:        min(max(nap, minNap), maxNap),
		idleNap:    min(max(idleNap, minIdleNap), maxIdleNap),
		woken:      make(chan struct{}, 1),
		fullCredit: int64(min(slots/8, cachedRecords)),
	}
	l.streams.Store(new([]*stream))
	return l
}

// written tells the loop of frames that an engine has handled.
func (l *readLoop) written(frames int) {
	credit := l.credit.Add(-int64(frames))
	if credit < 0 {
		l.wake()
	}
	if credit < -l.fullCredit {
		// The loop has not started, so no core is free. Go would take the engine off this one only after 10 ms.
		l.credit.Store(0)
		runtime.Gosched()
	}
}

// wake ends the loop's nap, or its next one.
func (l *readLoop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *readLoop) streamCount() int { return len(*l.streams.Load()) }

func (l *readLoop) add(s *stream) {
	l.edit(func(streams []*stream) []*stream { return append(streams, s) })
	l.wake()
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

// run polls the streams in rounds, with a nap between them, until stop is closed.
func (l *readLoop) run(stop <-chan struct{}) {
	var lastActive time.Time
	timer := time.NewTimer(l.idleNap)
	defer timer.Stop()

	for !isClosed(stop) {
		now := time.Now()
		idle := now.Sub(lastActive) >= idleAfter
		streams := *l.streams.Load()
		l.renewCredit(idle)
		moved, more := pollAll(streams, now)
		if moved {
			lastActive = now
			idle = false
		}

		switch {
		case more:
			continue
		case !idle && l.nap < shortestTimer:
			host.Nap(l.nap)
			continue
		case len(streams) == 0:
			timer.Stop()
		case idle:
			timer.Reset(l.idleNap)
		default:
			timer.Reset(l.nap)
		}
		select {
		case <-stop:
		case <-timer.C:
		case <-l.woken:
			lastActive = time.Now() // frames have come, or a new stream is about to be written to
		}
	}
}

func (l *readLoop) renewCredit(idle bool) {
	if idle {
		l.credit.Store(0)
	} else {
		l.credit.Store(l.fullCredit)
	}
}

// pollAll gives each stream a turn. It reports whether any booked a record, and whether any has more waiting.
func pollAll(streams []*stream, now time.Time) (anyMoved, anyMore bool) {
	for _, s := range streams {
		moved, more := s.poll(now)
		anyMoved = anyMoved || moved
		anyMore = anyMore || more
	}
	return anyMoved, anyMore
}

func isClosed(stop <-chan struct{}) bool {
	select {
	case <-stop:
		return true
	default:
		return false
	}
}
