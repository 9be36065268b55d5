package query

import "slices"

// This file takes other answers from a series, with no second reading.

// Top returns what a Top of the same scope gives. count is at most the number of groups that the series has kept.
func (r *SeriesResult) Top(count int) TopResult {
	top := TopResult{Group: r.Group, By: r.By, Peaks: r.Peaks, GroupCount: r.GroupCount, Coverage: r.Coverage, Overlap: r.Overlap}
	top.Groups = r.Groups[:min(count, len(r.Groups))]
	for i := range r.Intervals {
		top.Total.Add(r.Intervals[i].Sums)
	}
	return top
}

// Ungrouped returns the series of all groups together.
func (r *SeriesResult) Ungrouped() SeriesResult {
	all := SeriesResult{Step: r.Step, By: r.By, Peaks: r.Peaks, GroupCount: 1, Coverage: r.Coverage, Overlap: r.Overlap}
	all.Groups = []Group{{Sums: r.Top(0).Total}}
	all.Intervals = slices.Clone(r.Intervals)
	for i := range all.Intervals {
		v := &all.Intervals[i]
		v.Points = []Point{{Sums: v.Sums, Missing: v.Missing}}
	}
	return all
}

// Keep leaves only so many of the highest groups.
func (r *SeriesResult) Keep(count int) {
	r.Groups = r.Groups[:min(count, len(r.Groups))]
	for i := range r.Intervals {
		v := &r.Intervals[i]
		v.Points = slices.DeleteFunc(v.Points, func(p Point) bool { return p.Group >= count })
	}
}
