package query

import (
	"cmp"
	"slices"
	"unsafe"
)

// ranking keeps copies of the first few things in an order.
type ranking[T any] struct {
	size    int
	compare func(a, b *T) int

	kept  []*T
	worst *T // the last of a full ranking, which a newcomer must beat
}

// A ranking holds one in so many more than its size before it drops the worst.
const rankingSlack = 4

// rankedBytes is the memory that a ranking takes for each unit of its size.
func rankedBytes[T any]() int64 {
	const pointerBytes = 16 // in a slice that has just grown
	var thing T
	each := int64(unsafe.Sizeof(thing)) + pointerBytes
	return each + each/rankingSlack
}

// tableMemory returns what a question's memory leaves to its table, beside a result of some bytes. It is at least a half.
func tableMemory(memory, result int64) int64 {
	memory = cmp.Or(memory, DefaultMemory)
	return max(memory-result, memory/2)
}

func (r *ranking[T]) offer(v *T) {
	if r.worst != nil && r.compare(v, r.worst) >= 0 {
		return
	}
	r.kept = append(r.kept, new(*v))
	if len(r.kept) > r.size+r.size/rankingSlack {
		r.worst = r.best()[r.size-1]
	}
}

func (r *ranking[T]) best() []*T {
	slices.SortStableFunc(r.kept, r.compare)
	r.kept = r.kept[:min(len(r.kept), r.size)]
	return r.kept
}
