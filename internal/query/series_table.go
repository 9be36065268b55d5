package query

import (
	"cmp"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// seriesTable gathers a series while its source is read.
type seriesTable struct {
	summer
	q *Series
	// A point's key is its group's row and the start of its interval.
	groups, points *sumTable
	// losses has those of all switches under the empty name, and each switch's own if the grouping has the switch.
	losses    map[string]lossSteps
	lossCount int64
	span      scan.Span
}

func newSeriesTable(q *Series) *seriesTable {
	s := newSummer(q.Group, q.Step, adding{peaks: q.Peaks, drops: namesDrops(&q.Scope, q.Group)})
	return &seriesTable{
		summer: s,
		q:      q,
		groups: newSumTable(s.width(), groupLimit(s.keyPacker, q.Memory, cmp.Or(q.Top, math.MaxInt32))),
		points: newSumTable(2, q.Memory/pointBytes),
		losses: map[string]lossSteps{},
	}
}

var pointBytes = sumRowBytes(2) + int64(unsafe.Sizeof(Point{}))

func (t *seriesTable) take(p *scan.Part, part *partSums) error {
	span := t.span
	for i := range part.count {
		key := part.key(i)
		start := key[len(key)-1]
		group := t.groups.row(key[:len(key)-1])
		if group < 0 {
			return t.refuse(CountedGroups, t.groups.count)
		}
		point := t.points.row([]uint64{uint64(group), start})
		if point < 0 {
			return t.refuse(CountedPoints, t.points.count)
		}
		t.groups.sums(group).Add(*part.sums(i))
		t.points.sums(point).Add(*part.sums(i))
		span = span.With(scan.Through(int64(start), int64(start)))
	}

	for i := range p.Gaps {
		t.addGap("", &p.Gaps[i])
		if t.q.bySwitch() {
			t.addGap(p.Gaps[i].Switch, &p.Gaps[i])
		}
	}
	return t.cover(span)
}

// cover makes the series reach over a span, and checks that all of it still fits.
func (t *seriesTable) cover(span scan.Span) error {
	const lossStepBytes = 64 // in a map that has just grown
	t.span = t.span.With(span)
	tooMany := t.q.checkIntervals(t.span)
	if tooMany != nil {
		return tooMany
	}

	forGroups := int64(t.groups.count)*sumRowBytes(t.width()) + int64(t.keptGroups())*groupBytes(t.grouping)
	forIntervals := int64(CountIntervals(t.span, t.q.Step))*intervalBytes + t.lossCount*lossStepBytes
	forPoints := int64(t.points.count) * pointBytes
	if forGroups+forIntervals+forPoints <= t.q.Memory {
		return nil
	}
	if forGroups > forPoints+forIntervals {
		return t.refuse(CountedGroups, t.groups.count)
	}
	return t.refuse(CountedPoints, t.points.count)
}

func (t *seriesTable) keptGroups() int { return min(cmp.Or(t.q.Top, t.groups.count), t.groups.count) }

func (t *seriesTable) refuse(what Counted, count int) error {
	return &TooManyError{What: what, Limit: int64(count), Memory: t.q.Memory, Group: t.coarser(t.groups), Regroup: len(t.grouping) > 0}
}

func (t *seriesTable) result(coverage *scan.Coverage) SeriesResult {
	q := t.q
	r := SeriesResult{Step: q.Step, Group: q.Group, By: q.By, Peaks: q.Peaks, GroupCount: uint64(t.groups.count), Coverage: coverage}
	places := make([]int32, t.groups.count) // one more than each row's place in Groups, or 0
	r.Groups = make([]Group, t.keptGroups())
	for place, row := range t.highest(t.groups, q.By, len(r.Groups)) {
		r.Groups[place] = t.group(t.groups, row)
		places[row] = int32(place + 1)
	}

	r.Intervals = make([]Interval, CountIntervals(t.span, q.Step))
	first := intervalStart(t.span.From, t.step)
	for i := range r.Intervals {
		v := &r.Intervals[i]
		v.Start = first + int64(i)*t.step
		inRange := t.inRange(v)
		v.Length = time.Duration(inRange.To - inRange.From)
	}
	t.placePoints(r.Intervals, places)
	t.placeMissing(&r)
	return r
}

func (t *seriesTable) inRange(v *Interval) scan.Span {
	return scan.Span{From: v.Start, To: v.Start + t.step}.Within(t.q.Span())
}

// placePoints gives each interval its sums, and its part of one list of points.
func (t *seriesTable) placePoints(intervals []Interval, places []int32) {
	intervalOf := func(row int) int { return int((int64(t.points.key(row)[1]) - intervals[0].Start) / t.step) }
	placeOf := func(row int) int { return int(places[t.points.key(row)[0]]) - 1 }
	counts := make([]int32, len(intervals))
	total := 0
	for row := range t.points.count {
		intervals[intervalOf(row)].Add(*t.points.sums(row))
		if placeOf(row) >= 0 {
			counts[intervalOf(row)]++
			total++
		}
	}

	free := make([]Point, total)
	for i, count := range counts {
		intervals[i].Points = free[:0:count]
		free = free[count:]
	}
	for row := range t.points.count {
		if placeOf(row) >= 0 {
			v := &intervals[intervalOf(row)]
			v.Points = append(v.Points, Point{Group: placeOf(row), Sums: *t.points.sums(row)})
		}
	}
	for i := range intervals {
		slices.SortFunc(intervals[i].Points, func(a, b Point) int { return cmp.Compare(a.Group, b.Group) })
	}
}
