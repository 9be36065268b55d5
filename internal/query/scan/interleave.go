package scan

import (
	"container/heap"
	"math"

	"github.com/ringtap/ringtap/store"
)

// This file puts the records of one or more sources in order: each stream in its own, and streams by time.

// mergedRecords is the most records in a part of a merge. It is also about the most gaps.
const mergedRecords = 8192

// heldPart is a part of an input that still has batches to give.
type heldPart struct {
	*Part
	input   *input
	batches int
	weight  int
}

// waiting is the rest of a batch, or a ledger, which comes after its stream's records.
type waiting struct {
	batch  store.Batch
	from   *heldPart
	ledger *store.ClosedStream
}

type streamName struct {
	switchName string
	epoch      uint32
}

type mergedStream struct {
	queue []waiting
	time  int64 // of what is first in the queue
	// order settles equal times. It is the order in which the streams first came.
	order  int
	shares []share
}

func (s *mergedStream) setTime() {
	first := &s.queue[0]
	s.time = math.MinInt64
	if first.ledger == nil {
		s.time = first.batch.Clock.UnixNano(first.batch.Record(0))
	}
}

// byTime is a heap of the streams that have something waiting.
type byTime []*mergedStream

func (h byTime) Len() int      { return len(h) }
func (h byTime) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *byTime) Push(s any)   { *h = append(*h, s.(*mergedStream)) }

func (h byTime) Less(i, j int) bool {
	return h[i].time < h[j].time || h[i].time == h[j].time && h[i].order < h[j].order
}

func (h *byTime) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// secondTime returns the time of the stream that comes after the first.
func (h byTime) secondTime() int64 {
	t := int64(math.MaxInt64)
	for _, child := range h[1:min(len(h), 3)] {
		t = min(t, child.time)
	}
	return t
}

type interleaver struct {
	inputs []*input
	// lagging is the input with the earliest horizon, or nil if all have ended. No record goes out that is later than that.
	lagging *input
	streams map[streamName]*mergedStream
	next    byTime
}

func newInterleaver(inputs []*input) *interleaver {
	return &interleaver{inputs: inputs, lagging: inputs[0], streams: map[streamName]*mergedStream{}}
}

func (v *interleaver) isDone() bool { return v.lagging == nil && len(v.next) == 0 }

func (v *interleaver) findLagging() {
	v.lagging = nil
	for _, in := range v.inputs {
		if !in.ended && (v.lagging == nil || in.horizon() < v.lagging.horizon()) {
			v.lagging = in
		}
	}
}

func (v *interleaver) horizon() int64 {
	if v.lagging == nil {
		return math.MaxInt64
	}
	return v.lagging.horizon()
}

// fill makes the next part.
func (v *interleaver) fill(out *Part) error {
	out.reset()
	if out.copied == nil {
		out.copied = make([]byte, 0, mergedRecords*store.RecordSize)
	}
	for !v.isDone() && !isFull(out) {
		if len(v.next) > 0 && v.next[0].time <= v.horizon() {
			v.moveEarliest(out)
			continue
		}
		if len(out.Batches) > 0 {
			return nil // they do not wait for records that may be far away
		}
		if err := v.receive(out); err != nil {
			return err
		}
	}
	return nil
}

func isFull(p *Part) bool {
	hasSums := len(p.Flows)+len(p.Totals) > 0
	return hasSums || p.Ledger != nil || len(p.copied) == cap(p.copied) || len(p.Gaps) >= mergedRecords
}

// receive takes a part from the lagging input. Its gaps and sums have times of their own, and go out at once.
func (v *interleaver) receive(out *Part) error {
	in := v.lagging
	defer v.findLagging()
	next, more := <-in.parts
	if !more {
		in.ended = true
		return failure(v.inputs, in)
	}
	p := next.part
	in.received = &next.soFar
	in.note(p)
	for i := range p.runs {
		r := &p.runs[i]
		if err := v.stream(r.Switch, r.Epoch).addShare(in, r); err != nil {
			return err
		}
	}
	out.Gaps = append(out.Gaps, p.Gaps...)
	out.Totals = append(out.Totals, p.Totals...)
	out.Flows = append(out.Flows, p.Flows...)
	out.FlowsTime = p.FlowsTime
	if p.Ledger != nil {
		v.enqueue(v.stream(p.Ledger.Switch, p.Ledger.Epoch), waiting{ledger: p.Ledger})
	}
	if len(p.Batches) == 0 {
		in.release(p)
		return nil
	}

	held := &heldPart{Part: p, input: in, batches: len(p.Batches), weight: weightOf(p)}
	in.held += held.weight
	for _, b := range p.Batches {
		v.enqueue(v.stream(b.Switch, b.Epoch), waiting{batch: b, from: held})
	}
	return nil
}

func (v *interleaver) stream(switchName string, epoch uint32) *mergedStream {
	name := streamName{switchName: switchName, epoch: epoch}
	s := v.streams[name]
	if s == nil {
		s = &mergedStream{order: len(v.streams)}
		v.streams[name] = s
	}
	return s
}

func (v *interleaver) enqueue(s *mergedStream, w waiting) {
	s.queue = append(s.queue, w)
	if len(s.queue) == 1 {
		s.setTime()
		heap.Push(&v.next, s)
	}
}

// moveEarliest moves the earliest stream's ledger to a part, or those of its records that come before any other stream's.
func (v *interleaver) moveEarliest(out *Part) {
	s := v.next[0]
	first := &s.queue[0]
	if first.ledger != nil {
		out.Ledger = first.ledger
	} else {
		v.moveRecords(out, first)
	}
	if first.batch.Len() == 0 {
		*first = waiting{}
		s.queue = s.queue[1:]
	}
	if len(s.queue) == 0 {
		s.queue = nil
		heap.Pop(&v.next)
		return
	}
	s.setTime()
	heap.Fix(&v.next, 0)
}

func (v *interleaver) moveRecords(out *Part, w *waiting) {
	b := &w.batch
	most := min(b.Len(), (cap(out.copied)-len(out.copied))/store.RecordSize)
	until := min(v.next.secondTime(), v.horizon())
	count := 1
	for count < most && b.Clock.UnixNano(b.Record(count)) < until {
		count++
	}

	start := len(out.copied)
	out.copied = append(out.copied, b.Records[:count*store.RecordSize]...)
	out.Batches = append(out.Batches, *b)
	out.Batches[len(out.Batches)-1].Records = out.copied[start:]
	b.First += uint64(count)
	b.Records = b.Records[count*store.RecordSize:]
	if b.Len() > 0 {
		return
	}

	w.from.batches--
	if w.from.batches == 0 {
		w.from.input.held -= w.from.weight
		w.from.input.release(w.from.Part)
		v.findLagging()
	}
}
