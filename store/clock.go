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

// anchoredAt returns the same clock, tied to wall time at the record's instant.
func (c Clock) anchoredAt(r *Record) Clock { return Clock{Wall: c.UnixNano(r), Switch: r.SwitchTime()} }
