package store

import "time"

const clockMask = 1<<48 - 1

// ClockReach is how far either side of its anchor a Clock can tell the time:
// half a turn of the switch's 48-bit clock, about 39 hours.
const ClockReach = time.Duration(1 << 47)

// Clock ties a switch's clock to wall time at one instant.
type Clock struct {
	Wall   int64  // ns since the Unix epoch
	Switch uint64 // what the switch's clock read then
}

// UnixNano returns the wall time at which the record's packet entered the switch.
func (c Clock) UnixNano(r *Record) int64 { return c.Wall + ticksBetween(c.Switch, r.SwitchTime()) }

// ticksBetween returns to minus from on the 48-bit clock. The clock wraps, so of
// the possible differences it gives the one nearest to zero.
func ticksBetween(from, to uint64) int64 { return int64(to-from) << 16 >> 16 }

// offsetWindow is how long a sample of the clock offset counts as recent. The
// estimate rests on one to two windows.
const offsetWindow = int64(10 * time.Second)

// offsetEstimate is the recent minimum of read time minus switch time. The
// record that waited least in the ring gives the best estimate of the switch's clock.
type offsetEstimate struct {
	current, previous uint64 // the minima of this window and the last, modulo 2^48
	windowStart       int64
}

// observe takes a record read at now and returns a clock anchored at now.
func (e *offsetEstimate) observe(now int64, r *Record) Clock {
	sample := (uint64(now) - r.SwitchTime()) & clockMask
	age := now - e.windowStart
	switch {
	case age < 0 || age > 6*offsetWindow: // the first record, a long silence, or the wall clock was set
		*e = offsetEstimate{current: sample, previous: sample, windowStart: now}
	case age > offsetWindow:
		*e = offsetEstimate{current: sample, previous: e.current, windowStart: now}
	case ticksBetween(e.current, sample) < 0:
		e.current = sample
	}

	offset := e.current
	if ticksBetween(offset, e.previous) < 0 {
		offset = e.previous
	}
	return Clock{Wall: now, Switch: (uint64(now) - offset) & clockMask}
}

// anchoredAt returns the same clock, tied to wall time at the record's instant.
func (c Clock) anchoredAt(r *Record) Clock { return Clock{Wall: c.UnixNano(r), Switch: r.SwitchTime()} }
