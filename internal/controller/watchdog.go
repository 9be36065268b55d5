package controller

import "time"

const (
	// stallFrames is how many frames an RC stream must send in vain. The first two
	// can be a loss and the frame that draws the NAK, from which it recovers alone.
	stallFrames = 3

	minPatience, maxPatience = 500 * time.Millisecond, 30 * time.Second
)

// watchdog finds an RC stream whose responder waits for a PSN that will not
// come, as when the first frame after a rewind is lost too. Each replacement
// that brings no record doubles the wait for the next.
type watchdog struct {
	epoch    uint32
	newest   uint64
	since    time.Time // from when the switch has sent in vain, or zero
	patience time.Duration
	replaced time.Time
}

func (d *Driver) watchdog(lane uint64) *watchdog { return &d.watchdogs[lane] }

// stalled takes the switch's count and the ring's, and reports whether to replace the stream.
func (w *watchdog) stalled(epoch uint32, sent, newest uint64) bool {
	if epoch != w.epoch || newest != w.newest || sent < newest+stallFrames {
		if w.epoch, w.newest, w.since = epoch, newest, (time.Time{}); newest > 0 && time.Since(w.replaced) > minPatience {
			w.patience = 0
		}
		return false
	}
	if w.since.IsZero() {
		w.since = time.Now()
	}
	return time.Since(w.since) >= minPatience/2 && w.mayReplace()
}

// mayReplace reports whether the back-off has run out, and if so starts the next.
func (w *watchdog) mayReplace() bool {
	if time.Since(w.replaced) < w.patience {
		return false
	}
	if time.Since(w.replaced) > 2*maxPatience {
		w.patience = 0
	}
	w.replaced, w.patience = time.Now(), min(max(2*w.patience, minPatience), maxPatience)
	return true
}
