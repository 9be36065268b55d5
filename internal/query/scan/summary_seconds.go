package scan

import (
	"slices"
	"time"

	"github.com/ringtap/ringtap/store"
)

// This file answers for a segment that the time range cuts. Its summary stands for the whole seconds in the range.
// The blocks of those seconds give only their outlines, and just the blocks at the range's ends are decoded.

func (s Span) has(t int64) bool { return s.From <= t && t < s.To }

// wholeSeconds returns the span without the parts of seconds at its ends. It leaves out all before 1970.
func (s Span) wholeSeconds() Span {
	const second = int64(time.Second)
	to := s.To - s.To%second
	if s.From >= to || to <= 0 {
		return Span{}
	}
	length := to - max(s.From, 0)
	return Span{From: to - length/second*second, To: to}
}

// summarizeSeconds returns the sums of a segment's whole seconds in the time range, and their span. That is empty if it has none.
func (w *walk) summarizeSeconds(s *store.Segment) (*segmentDigest, Span) {
	scope := w.scope
	summed := scope.Span().wholeSeconds()
	mayDo := scope.takesTotals() || scope.takesFlowSecondsOf(s)
	if !mayDo || len(scope.Windows) > 0 || !summed.Overlaps(ThroughTimes(s.Span())) || w.outlineOf(s) == nil {
		return nil, Span{}
	}

	d := &segmentDigest{part: new(Part)}
	if d.part.fillTotals(s, scope) {
		d.part.Totals = slices.DeleteFunc(d.part.Totals, func(t store.PortTotal) bool { return !summed.has(t.Second * int64(time.Second)) })
		return d, summed
	}
	d.flows = scope.flowSecondsOf(s, summed)
	if d.flows == nil {
		return nil, Span{}
	}
	return d, summed
}

// isSummed reports whether digests have stood for any of a stored block's records.
func (it *item) isSummed(b store.Block) bool {
	return it.summed.Overlaps(ThroughTimes(b.Span()))
}

// fillBesideSums fills an empty part with a block, but for the records in a span, which sums have stood for.
func (p *Part) fillBesideSums(b store.Block, summed Span, scope *Scope) error {
	first, last := b.Span()
	if summed.has(first.UnixNano()) && summed.has(last.UnixNano()) {
		stretches, ok, _ := b.Outline(&p.buffer)
		if ok {
			p.addStretches(stretches, scope)
			return nil
		}
	}
	err := p.fillRecords(b, scope)
	all := slices.Clone(p.Batches)
	p.Batches = p.Batches[:0]
	for i := range all {
		p.Batches = appendOutside(p.Batches, &all[i], summed)
	}
	return err
}

// appendOutside appends the records of a batch that do not lie in a span.
func appendOutside(batches []store.Batch, b *store.Batch, span Span) []store.Batch {
	first := 0
	for i := range b.Len() + 1 {
		if i < b.Len() && !span.has(b.Clock.UnixNano(b.Record(i))) {
			continue
		}
		if i > first {
			batches = append(batches, b.Slice(first, i))
		}
		first = i + 1
	}
	return batches
}
