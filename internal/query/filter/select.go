package filter

import "github.com/ringtap/ringtap/store"

// Select appends the runs of a batch that lie in a time range and pass a filter,
// which may be nil. It returns how many records lie in the range.
func Select(runs *[]store.Batch, b *store.Batch, from, to int64, wanted Filter) (inRange uint64) {
	start, n := 0, b.Len()
	for i := range n {
		r := b.Record(i)
		if t := b.Clock.UnixNano(r); t >= from && t < to {
			if inRange++; wanted == nil || wanted(r) {
				continue
			}
		}
		if start < i {
			*runs = append(*runs, b.Slice(start, i))
		}
		start = i + 1
	}
	if start < n {
		*runs = append(*runs, b.Slice(start, n))
	}
	return inRange
}
