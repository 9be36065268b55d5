package scan

import (
	"math"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/filter"
)

// Scope is the records that a question is about. The zero value is all of them.
type Scope struct {
	// From is the first instant, and To the first after it. A zero one is no bound.
	From, To time.Time
	// Switches, unless it is empty, names those that are wanted.
	Switches []string
	Filter   filter.Filter
}

// Bounds returns the time range in ns since the Unix epoch.
func (s *Scope) Bounds() (from, to int64) {
	// Sub stops at the limits of an int64, where UnixNano would wrap.
	epoch := time.Unix(0, 0)
	from = int64(s.From.Sub(epoch))
	if s.To.IsZero() {
		return from, math.MaxInt64
	}
	return from, int64(s.To.Sub(epoch))
}

// overlaps reports whether any time from first through last, in ns since the Unix epoch, lies in the time range.
func (s *Scope) overlaps(first, last int64) bool {
	from, to := s.Bounds()
	return last >= from && first < to
}

func (s *Scope) hasSwitch(name string) bool {
	return len(s.Switches) == 0 || slices.Contains(s.Switches, name)
}
