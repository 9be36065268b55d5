package fabric

import (
	"container/heap"
	"time"
)

// events is a discrete-event simulation. Its times count from its start.
type events struct {
	now     time.Duration
	pending eventHeap
	count   uint64
}

type event struct {
	at     time.Duration
	number uint64 // orders the events of one instant
	do     func()
}

// at schedules an event. Those of one instant happen in the order that they were scheduled.
func (e *events) at(when time.Duration, do func()) {
	e.count++
	heap.Push(&e.pending, &event{at: when, number: e.count, do: do})
}

func (e *events) after(wait time.Duration, do func()) { e.at(e.now+wait, do) }

// repeat does something again and again, each time after the wait that is returned then.
func (e *events) repeat(wait func() time.Duration, do func()) {
	e.after(wait(), func() {
		do()
		e.repeat(wait, do)
	})
}

// step lets the next event happen. There must be one.
func (e *events) step() {
	next := heap.Pop(&e.pending).(*event)
	e.now = next.at
	next.do()
}

// runUntil lets all events happen that are due by some time.
func (e *events) runUntil(end time.Duration) {
	for len(e.pending) > 0 && e.pending[0].at <= end {
		e.step()
	}
}

// timer is an event that can be put off or called off.
type timer struct{ generation uint64 }

// set replaces whatever the timer was set to.
func (t *timer) set(e *events, wait time.Duration, do func()) {
	t.stop()
	generation := t.generation
	e.after(wait, func() {
		if t.generation == generation {
			do()
		}
	})
}

func (t *timer) stop() { t.generation++ }

// eventHeap implements heap.Interface, with the earliest event first.
type eventHeap []*event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *eventHeap) Push(e any)   { *h = append(*h, e.(*event)) }

func (h eventHeap) Less(i, j int) bool {
	if h[i].at != h[j].at {
		return h[i].at < h[j].at
	}
	return h[i].number < h[j].number
}

func (h *eventHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
