package query

import "slices"

// ranking keeps copies of the first few things in an order.
type ranking[T any] struct {
	size    int
	compare func(a, b *T) int

	kept  []*T
	worst *T // the last of a full ranking, which a newcomer must beat
}

func (r *ranking[T]) offer(v *T) {
	if r.worst != nil && r.compare(v, r.worst) >= 0 {
		return
	}
	r.kept = append(r.kept, new(*v))
	if len(r.kept) > 2*r.size {
		r.worst = r.best()[r.size-1]
	}
}

func (r *ranking[T]) best() []*T {
	slices.SortStableFunc(r.kept, r.compare)
	r.kept = r.kept[:min(len(r.kept), r.size)]
	return r.kept
}
