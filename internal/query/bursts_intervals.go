package query

import (
	"cmp"
	"slices"
)

// openIntervals is how many of a port's latest intervals can still get records. A record
// that comes later than that counts in the answer, but not towards the ranking.
const openIntervals = 4096

type interval struct {
	start int64
	bytes uint64
}

// intervals finds one port's busiest intervals, in bounded memory.
type intervals struct {
	open []interval // in order of time
	top  ranking[interval]
}

func newIntervals(top int) *intervals {
	busiestFirst := func(a, b *interval) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.start, b.start)) }
	return &intervals{top: ranking[interval]{size: top, compare: busiestFirst}}
}

func (v *intervals) add(start int64, bytes uint64) {
	last := len(v.open) - 1
	if last >= 0 && v.open[last].start == start {
		v.open[last].bytes += bytes
		return
	}
	if len(v.open) == 2*openIntervals {
		v.rankOldest(openIntervals)
	}

	i, found := len(v.open), false
	if i > 0 && start < v.open[i-1].start {
		i, found = slices.BinarySearchFunc(v.open, start, func(o interval, start int64) int { return cmp.Compare(o.start, start) })
	}
	if !found {
		v.open = slices.Insert(v.open, i, interval{start: start})
	}
	v.open[i].bytes += bytes
}

// rankOldest moves open intervals to the ranking.
func (v *intervals) rankOldest(count int) {
	for i := range count {
		v.top.offer(&v.open[i])
	}
	v.open = slices.Delete(v.open, 0, count)
}

// busiest returns the starts of the busiest intervals. Late records can have ranked one twice, and it is given once.
func (v *intervals) busiest() (starts []int64) {
	v.rankOldest(len(v.open))
	for _, found := range v.top.best() {
		if !slices.Contains(starts, found.start) {
			starts = append(starts, found.start)
		}
	}
	return starts
}
