package query

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// MaxIntervals is the most that a series can have.
const MaxIntervals = 1_000_000

const (
	// defaultIntervals is the most that a series has if it picks its own step, and suggestedIntervals with the step that a refusal names.
	defaultIntervals   = 60
	suggestedIntervals = 1000

	intervalBytes = int64(unsafe.Sizeof(Interval{}))
	day           = 24 * time.Hour
)

// settleStep picks a step if there is none, and refuses one that is much too short before any record is read.
func (q *Series) settleStep(ctx context.Context, source scan.Source) error {
	if q.Step < 0 {
		return errors.New("a step is negative")
	}
	if q.Step == 0 {
		q.Step = roundStep(q.extent(ctx, source), defaultIntervals)
		return nil
	}
	// To look at the extent costs a reading of every index. With a longer step the scan itself soon finds out.
	if q.Step >= time.Second || q.checkIntervals(q.Span()) == nil {
		return nil
	}
	extent := q.extent(ctx, source)
	tooMany := q.checkIntervals(extent)
	if tooMany == nil {
		return nil
	}
	tooMany.Step = roundStep(extent, suggestedIntervals)
	return tooMany
}

// extent returns the part of the time range in which the source has records.
func (q *Series) extent(ctx context.Context, source scan.Source) scan.Span {
	all := source.Extent(ctx, false)
	if all.Records == 0 {
		return scan.Span{}
	}
	return scan.ThroughTimes(all.First, all.Last).Within(q.Span())
}

func (q *Series) checkIntervals(span scan.Span) *TooManyError {
	tooMany := TooManyError{What: CountedIntervals, Limit: MaxIntervals}
	if q.Memory/intervalBytes < MaxIntervals {
		tooMany.Limit = q.Memory / intervalBytes
		tooMany.Memory = q.Memory
	}
	if CountIntervals(span, q.Step) <= uint64(tooMany.Limit) {
		return nil
	}
	return new(tooMany)
}

// CountIntervals returns how many intervals a span reaches into.
func CountIntervals(span scan.Span, step time.Duration) uint64 {
	if span.Empty() {
		return 0
	}
	length := uint64(span.To - 1 - span.From)
	sinceStart := uint64(span.From - intervalStart(span.From, int64(step)))
	return length/uint64(step) + (length%uint64(step)+sinceStart)/uint64(step) + 1
}

// StepFor returns a round step for a chart of a span, with at most so many intervals. It prefers a whole second to a
// somewhat shorter step, since a history has totals for each second.
func StepFor(span scan.Span, intervals uint64) time.Duration {
	const fewestSeconds = 30
	step := roundStep(span, intervals)
	if CountIntervals(span, time.Second) >= fewestSeconds {
		return max(step, time.Second)
	}
	return step
}

// roundStep returns the shortest round step with which a span has at most so many intervals.
func roundStep(span scan.Span, intervals uint64) time.Duration {
	step := time.Microsecond
	for CountIntervals(span, step) > intervals {
		step = roundUp(step + 1)
	}
	return step
}

// roundUp returns the shortest round step that is no shorter than d.
func roundUp(d time.Duration) time.Duration {
	for _, unit := range []struct {
		length    time.Duration
		multiples []int
	}{
		{time.Microsecond, []int{1, 2, 5, 10, 20, 50, 100, 200, 500}},
		{time.Millisecond, []int{1, 2, 5, 10, 20, 50, 100, 200, 500}},
		{time.Second, []int{1, 2, 5, 10, 30}},
		{time.Minute, []int{1, 2, 5, 10, 30}},
		{time.Hour, []int{1, 2, 6, 12}},
	} {
		for _, multiple := range unit.multiples {
			step := time.Duration(multiple) * unit.length
			if step >= d {
				return step
			}
		}
	}
	return (d + day - 1).Truncate(day)
}
