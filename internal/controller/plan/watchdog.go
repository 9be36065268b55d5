package plan

import (
	"time"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// stallFrames is how many frames a stream must send with none arriving. With RC, the first two
	// can be a lost frame and the frame that draws the NAK, from which the stream recovers alone.
	stallFrames = 3
	// stallTime is how long that must last.
	stallTime = 250 * time.Millisecond
)

// watchdog finds a stream whose frames do not arrive. The cause may be the link, or
// an RC responder that waits for a PSN that will not come, as when the first frame
// after a rewind is lost too. Each replacement that brings no record doubles the wait for the next.
type watchdog struct {
	epoch  uint32
	newest uint64
	// excused is how many frames may be missing with no alarm. With UC, those sent before the ring
	// last moved are: a burst can lose its last frames, and the next frame would still arrive.
	excused uint64
	// stuckSince is when the ring was first seen to stand still behind the switch's count, or zero.
	stuckSince time.Time
	// answered is when the collector gave the latest counts.
	answered time.Time

	replacement backOff
}

// observe takes a stream as its collector listed it at the time answered. It reports whether frames have arrived.
func (w *watchdog) observe(stream *api.Stream, reliable bool, answered time.Time) (arrived bool) {
	sent := stream.GetLedger().GetSent()
	newest := stream.GetNewest()
	w.answered = answered
	if stream.GetTarget().GetEpoch() != w.epoch {
		*w = watchdog{epoch: stream.GetTarget().GetEpoch(), answered: answered, replacement: w.replacement}
	}
	if newest == w.newest {
		if w.stuckSince.IsZero() && sent >= w.excused+stallFrames {
			w.stuckSince = answered
		}
		return false
	}

	w.newest = newest
	w.excused = sent
	if reliable {
		w.excused = newest
	}
	w.stuckSince = time.Time{}
	if answered.Sub(w.replacement.started) > minBackOff {
		w.replacement.length = 0
	}
	return true
}

// excuse takes back the alarm for the frames sent so far, which a collector that did not answer may have missed.
func (w *watchdog) excuse(sent uint64) {
	w.excused = sent
	w.stuckSince = time.Time{}
}

func (w *watchdog) stalled(epoch uint32) bool {
	return epoch == w.epoch && !w.stuckSince.IsZero() && w.answered.Sub(w.stuckSince) >= stallTime
}
