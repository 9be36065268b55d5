package scan

import (
	"context"
	"slices"

	"github.com/ringtap/ringtap/store"
)

// Live reports whether records may still be added to the source.
func (s Source) Live() bool {
	return s.collector != nil || s.history != nil && s.history.Live() || slices.ContainsFunc(s.merged, Source.Live)
}

// Reach returns the span of a source's records and gaps. It is empty if there are none, or if they cannot be read.
// For a history it costs much less than Extent, since it lists the blocks of only the segments at either end.
func (s Source) Reach(ctx context.Context) (reach Span) {
	switch {
	case s.merged != nil:
		for _, member := range s.merged {
			reach = reach.With(member.Reach(ctx))
		}
		return reach
	case s.history != nil:
		return historyReach(s.history)
	}
	extent := s.Extent(ctx, false)
	if extent.Records == 0 {
		return Span{}
	}
	return ThroughTimes(extent.First, extent.Last)
}

func historyReach(h *store.History) (reach Span) {
	segments, _ := h.Segments(store.Position{}, store.Position{}) // a scan reports the error
	if len(segments) == 0 {
		return Span{}
	}
	newest := len(segments) - 1
	reach = segmentReach(&segments[newest])
	for i := range segments[:newest] {
		mayWiden := !segments[i].Finished || reach.With(ThroughTimes(segments[i].Span())) != reach
		if mayWiden {
			reach = reach.With(segmentReach(&segments[i]))
		}
	}
	return reach
}

// segmentReach leaves out the ledgers, whose spans may reach far beyond any record.
func segmentReach(s *store.Segment) (reach Span) {
	blocks, _ := s.Blocks(func(*store.DamageError) {})
	for _, b := range blocks {
		if !b.HasLedger() {
			reach = reach.With(ThroughTimes(b.Span()))
		}
	}
	return reach
}
