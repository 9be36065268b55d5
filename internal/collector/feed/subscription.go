package feed

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// Subscription is one subscriber's share of a feed. One goroutine reads it at a time.
type Subscription struct {
	feed     *Feed
	switches []string
	filter   filter.Filter

	chosen  *mailbox
	untried atomic.Uint64
}

// Delivery is what has come for a subscriber since its last delivery.
type Delivery struct {
	// Batches is valid until the next call of Next. A gap is a batch of its own, with no records.
	Batches []store.Batch
	// Skipped counts the records that passed the filter and found this subscriber's queue full.
	Skipped uint64
	// Untried counts the records that came too fast to be tried on the filter.
	Untried uint64
}

// Next waits until there is something to deliver. If ctx ends first, it returns ctx's error.
func (s *Subscription) Next(ctx context.Context) (Delivery, error) {
	select {
	case <-ctx.Done():
		return Delivery{}, ctx.Err()
	case <-s.chosen.wake:
	}
	chosen := s.chosen.take()
	return Delivery{Batches: chosen.batches, Skipped: chosen.dropped, Untried: s.untried.Swap(0)}, nil
}

// Close ends the subscription. A second Close does nothing.
func (s *Subscription) Close() { s.feed.unsubscribe(s) }

// choose queues the offered records that the subscriber wants. It gathers them in runs,
// and returns that for the next call to use again.
func (s *Subscription) choose(offered *queue, runs []store.Batch) []store.Batch {
	runs = runs[:0]
	for _, b := range offered.batches {
		if len(s.switches) > 0 && !slices.Contains(s.switches, b.Switch) {
			continue
		}
		// A gap goes by itself, so that it arrives even if the record after it does not pass.
		if b.Gap.Missed() > 0 {
			runs = append(runs, b.Slice(0, 0))
			b.Gap = store.Gap{}
		}
		filter.Select(&runs, &b, math.MinInt64, math.MaxInt64, s.filter)
	}

	s.untried.Add(offered.dropped)
	if len(runs) > 0 || offered.dropped > 0 {
		s.chosen.put(runs...)
	}
	return runs
}
