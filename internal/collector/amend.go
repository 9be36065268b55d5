package collector

import (
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/collector/recovery"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"
)

// closeEnded answers a request to close a stream that is not open.
//
// A switch goes on sending to a stream whose collector has stopped. When the
// controller brings the final count to the next collector, that gap is booked here.
func (c *Collector) closeEnded(req CloseRequest) (books.Stream, error) {
	s, gap, err := c.amend(req)
	if err != nil || gap == nil {
		return s, err
	}

	if c.history != nil && gap.Gap.Lost > 0 {
		c.history.Append(gap)
	}
	c.storeLedger(s)
	c.log.Warn("booked what was sent while the collector was down",
		"switch", s.Source.Switch, "epoch", names.Epoch(s.Target.Epoch), "lost", gap.Gap.Lost)
	return s, nil
}

// amend settles a closed stream in the books in memory, and returns it with the gap
// that it booked. The gap is nil if the request leaves the stream as it was.
func (c *Collector) amend(req CloseRequest) (books.Stream, *store.Batch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	s, known := c.closed.find(req.Epoch)
	seen := req.LastSeen
	switch {
	case !known && seen == nil:
		return books.Stream{}, nil, refuse(ErrNoStream, "no stream has epoch %s", names.Epoch(req.Epoch))
	case !known:
		s = *seen
	case s.State == books.Settled:
		return s, nil, nil
	case s.State == books.SourceUnknown && seen == nil:
		return s, nil, nil
	case seen != nil:
		// The collector has the better ledger, but may lack the stream's two ends.
		s.Source = seen.Source
		s.Target = seen.Target
		s.Buffer = seen.Buffer
	}

	var finalSent uint64
	if req.FinalSent != nil {
		finalSent = *req.FinalSent
	}
	s, gap := recovery.Amend(s, finalSent, time.Now())
	c.closed.replace(s)

	// The totals start with this collector, so they get the gap and not the stream's earlier records.
	lost := store.Ledger{Sent: gap.Gap.Lost, Lost: gap.Gap.Lost}
	c.switches.entry(s.Source.Switch).closedTotals().Add(books.Ledger{Ledger: lost})
	return s, &gap, nil
}
