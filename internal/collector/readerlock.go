package collector

import (
	"sync/atomic"
	"time"
)

// heldUpAfter is how long a reader's lock may be held before a status goes on without it. A turn takes under a millisecond.
const heldUpAfter = time.Second

// readerLock is a mutex that a caller can give up waiting for.
type readerLock struct {
	held  chan struct{} // has a value while the lock is held
	made  time.Time
	taken atomic.Int64 // when it was last taken, in ns since made
}

func newReaderLock() *readerLock {
	return &readerLock{held: make(chan struct{}, 1), made: time.Now()}
}

func (l *readerLock) noteTaken(now time.Time) { l.taken.Store(int64(now.Sub(l.made))) }

func (l *readerLock) lock() {
	l.held <- struct{}{}
	l.noteTaken(time.Now())
}

func (l *readerLock) unlock() { <-l.held }

func (l *readerLock) tryLock(now time.Time) bool {
	select {
	case l.held <- struct{}{}:
		l.noteTaken(now)
		return true
	default:
		return false
	}
}

// lockUnlessHeldUp waits until the lock's holder has had it for heldUpAfter. So the waits for many locks do not add up.
func (l *readerLock) lockUnlessHeldUp() bool {
	if l.tryLock(time.Now()) {
		return true
	}
	giveUp := l.made.Add(time.Duration(l.taken.Load()) + heldUpAfter)
	select {
	case l.held <- struct{}{}:
		l.noteTaken(time.Now())
		return true
	case <-time.After(time.Until(giveUp)):
		return false
	}
}
