package plan

import "time"

const (
	// stallFrames is how many frames an RC stream must send with none arriving. The first two
	// can be a lost frame and the frame that draws the NAK, from which the stream recovers alone.
	stallFrames = 3
	// stallTime is how long that must last.
	stallTime = 250 * time.Millisecond

	minBackOff = 500 * time.Millisecond
	maxBackOff = 30 * time.Second
)

// watchdog finds an RC stream whose responder waits for a PSN that will not
// come, as when the first frame after a rewind is lost too. Each replacement
// that brings no record doubles the wait for the next.
type watchdog struct {
	epoch  uint32
	newest uint64
	// stuckSince is when the ring was first seen to stand still behind the switch's count, or zero.
	stuckSince time.Time

	replaced time.Time
	backOff  time.Duration
}

// observe takes the switch's count of a stream, and the ring's.
func (w *watchdog) observe(epoch uint32, sent, newest uint64, now time.Time) {
	stuck := epoch == w.epoch && newest == w.newest && sent >= newest+stallFrames
	if stuck {
		if w.stuckSince.IsZero() {
			w.stuckSince = now
		}
		return
	}
	w.epoch = epoch
	w.newest = newest
	w.stuckSince = time.Time{}
	if newest > 0 && now.Sub(w.replaced) > minBackOff {
		w.backOff = 0
	}
}

func (w *watchdog) stalled(epoch uint32, now time.Time) bool {
	return epoch == w.epoch && !w.stuckSince.IsZero() && now.Sub(w.stuckSince) >= stallTime
}

func (w *watchdog) backingOff(now time.Time) bool { return now.Sub(w.replaced) < w.backOff }

func (w *watchdog) startBackOff(now time.Time) {
	if now.Sub(w.replaced) > 2*maxBackOff {
		w.backOff = 0
	}
	w.replaced = now
	w.backOff = min(max(2*w.backOff, minBackOff), maxBackOff)
}
