package query

import (
	"maps"
	"slices"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// This file works out the missing records of each interval of a series.

// lossSteps has an entry for the start of each interval in which a gap starts, or after which one has ended.
type lossSteps map[int64]lossStep

type lossStep struct {
	// inside counts the records of the gaps that lie wholly in the interval. change is how its AtMost differs from the one before.
	inside uint64
	change int64
}

func (t *seriesTable) addGap(name string, gap *scan.Gap) {
	count, span := missingIn(gap)
	inRange := span.Within(t.q.Span())
	if count == 0 || inRange.Empty() {
		return
	}
	if t.losses[name] == nil {
		t.losses[name] = lossSteps{}
	}
	steps := t.losses[name]
	t.lossCount -= int64(len(steps))

	firstStart := intervalStart(inRange.From, t.step)
	lastStart := intervalStart(inRange.To-1, t.step)
	first := steps[firstStart]
	first.change += int64(count)
	if firstStart == lastStart && inRange == span && !gap.AtMost() {
		first.inside += count
	}
	steps[firstStart] = first
	after := lastStart + t.step
	if after > lastStart { // unless it is past the end of time
		next := steps[after]
		next.change -= int64(count)
		steps[after] = next
	}
	t.lossCount += int64(len(steps))
}

func (t *seriesTable) placeMissing(r *SeriesResult) {
	cursors := map[string]*lossCursor{}
	missing := func(name string, v *Interval) Missing {
		if cursors[name] == nil {
			cursors[name] = newLossCursor(t.losses[name], doubtsOf(r.Coverage, name))
		}
		return cursors[name].missing(v.Start, t.inRange(v))
	}
	switchKey := r.Group.index(field.Switch)
	for i := range r.Intervals {
		v := &r.Intervals[i]
		v.Missing = missing("", v)
		for j := range v.Points {
			point := &v.Points[j]
			point.Missing = v.Missing
			if switchKey >= 0 {
				point.Missing = missing(r.Groups[point.Group].Values[switchKey].Text, v)
			}
		}
	}
}

// lossCursor goes through lossSteps in order of time.
type lossCursor struct {
	steps  lossSteps
	doubts doubts
	ahead  []int64 // the starts that have not been passed
	atMost int64
}

func newLossCursor(steps lossSteps, d doubts) *lossCursor {
	return &lossCursor{steps: steps, doubts: d, ahead: slices.Sorted(maps.Keys(steps))}
}

// missing takes an interval's start, and its part of the time range. It must not be earlier than the last one.
func (c *lossCursor) missing(start int64, inRange scan.Span) Missing {
	for len(c.ahead) > 0 && c.ahead[0] <= start {
		c.atMost += c.steps[c.ahead[0]].change
		c.ahead = c.ahead[1:]
	}
	return Missing{AtLeast: c.steps[start].inside, AtMost: uint64(c.atMost), Unbounded: c.doubts.overlap(inRange)}
}
