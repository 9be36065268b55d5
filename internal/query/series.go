package query

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// Series asks for the sums of each interval.
type Series struct {
	scan.Scope
	// Step is the intervals' length. They start at its multiples since the Unix epoch. Zero picks a round one for up to 60 intervals.
	Step  time.Duration
	Group Grouping
	// Top, unless it is 0, keeps that many groups: the highest by By over the whole range.
	Top int
	// By and Peaks are as in a Top.
	By    Measure
	Peaks bool
	// Memory caps the intervals, groups and points, in bytes. Zero means DefaultMemory.
	Memory int64
}

// SeriesResult is the intervals in order of time, with none left out.
type SeriesResult struct {
	Step  time.Duration
	Group Grouping
	By    Measure
	Peaks bool
	// Groups are those that were kept, the highest first, with their sums over all intervals. GroupCount counts all.
	Groups     []Group
	GroupCount uint64
	Intervals  []Interval
	Coverage   *scan.Coverage
	Overlap    Overlap
}

// Interval is one step of a series.
type Interval struct {
	// Start is in ns since the Unix epoch. Length is the step, less what lies outside the time range.
	Start  int64
	Length time.Duration
	// Sums are those of all groups, kept or not.
	Sums
	Missing Missing
	// Points has one for each kept group that has records here, the highest group first.
	Points []Point
}

// Point is one group's records in one interval.
type Point struct {
	// Group is a place in the result's Groups.
	Group int
	Sums
	// Missing is the interval's, or only the group's own switch's if the grouping has the switch.
	Missing Missing
}

// Run fails with a TooManyError as soon as it is clear that the answer will not fit.
func (q Series) Run(ctx context.Context, source scan.Source) (SeriesResult, error) {
	q.By = cmp.Or(q.By, ByBytes)
	q.Peaks = q.Peaks || q.By.isPeak()
	q.Memory = cmp.Or(q.Memory, DefaultMemory)
	if err := q.settleStep(ctx, source); err != nil {
		return SeriesResult{}, err
	}

	t := newSeriesTable(&q)
	q.Coarse = t.coarse()
	var overlap Overlap
	coverage, err := scan.Parts(ctx, source, q.Scope, t.prepare, watchOverlap(&overlap, q.Group, t.take))
	if err == nil {
		err = t.cover(coverage.Span)
	}
	tooMany, refused := errors.AsType[*TooManyError](err)
	if refused && tooMany.What != CountedGroups {
		tooMany.Step = max(roundStep(q.extent(ctx, source).With(t.span), suggestedIntervals), roundUp(10*q.Step))
	}
	if err != nil {
		return SeriesResult{}, err
	}
	result := t.result(coverage)
	result.Overlap = overlap
	return result, nil
}

// bySwitch reports whether each group belongs to one switch.
func (q *Series) bySwitch() bool { return q.Group.index(field.Switch) >= 0 }
