package scan

import (
	"math"
	"time"

	"github.com/ringtap/ringtap/store"
)

// This file finds out at which times a coverage holds, for questions that answer by the interval.

// Span is the times from From up to To, in ns since the Unix epoch. The zero value is empty.
type Span struct{ From, To int64 }

// Empty reports whether no time lies in the span.
func (s Span) Empty() bool { return s.From >= s.To }

// Overlaps reports whether a time lies in both spans.
func (s Span) Overlaps(other Span) bool { return !s.Within(other).Empty() }

// Within returns the part of the span that lies in another.
func (s Span) Within(other Span) Span {
	return Span{From: max(s.From, other.From), To: min(s.To, other.To)}
}

// With returns the shortest span that holds both.
func (s Span) With(other Span) Span {
	if s.Empty() {
		return other
	}
	if other.Empty() {
		return s
	}
	return Span{From: min(s.From, other.From), To: max(s.To, other.To)}
}

// Through returns the span that holds two times and those between them.
func Through(a, b int64) Span {
	return Span{From: min(a, b), To: min(max(a, b), math.MaxInt64-1) + 1}
}

// ThroughTimes is Through for two times.
func ThroughTimes(a, b time.Time) Span { return Through(a.UnixNano(), b.UnixNano()) }

var always = Span{From: math.MinInt64, To: math.MaxInt64}

// Doubt is a span in which records may be absent that no gap counts.
type Doubt struct {
	Span
	// Switch is empty if it may be any.
	Switch string
}

// streamSpan is the times that a scan has seen one stream account for.
type streamSpan struct {
	Span
	switchName string
	// lastRecord is the time of its last record, or 0 if the scan has seen none. A gap may follow it.
	lastRecord int64
}

// noteRun takes a run of any time.
func (n *numbering) noteRun(r *run) {
	seen := Through(r.gapFrom, r.last)
	n.coverage.Span = n.coverage.Span.With(seen)
	if n.spans == nil {
		n.spans = map[uint32]streamSpan{}
	}
	stream := n.spans[r.Epoch]
	stream.Span = stream.With(seen)
	stream.switchName = r.Switch
	if r.End-r.Start > r.gap.Len() {
		stream.lastRecord = max(stream.lastRecord, r.last)
	}
	n.spans[r.Epoch] = stream
	if r.LossUnknown {
		n.noteUnknownLoss(r.Switch, r.Epoch, seen)
	}
}

// booksEnd returns the time up to which a stream is accounted for. stored is 0 if it is unknown.
func (n *numbering) booksEnd(epoch uint32, opened, stored int64) int64 {
	from := opened
	if stored != 0 {
		from = stored
	}
	if seen, ok := n.spans[epoch]; ok {
		from = max(seen.To-1, stored)
	}
	return from
}

// doubtAfterLedger takes an inexact ledger. Its switch may have sent on until it got its next stream.
// That may begin just before the ledger closes, since a restarted collector books an outage only once the next stream is open.
func (n *numbering) doubtAfterLedger(s *store.ClosedStream) {
	closed := s.Closed.UnixNano()
	silent := max(s.Opened.UnixNano(), n.spans[s.Epoch].lastRecord)
	from := n.booksEnd(s.Epoch, s.Opened.UnixNano(), 0)
	end := int64(math.MaxInt64)
	for epoch, other := range n.spans {
		isNext := other.From >= min(silent, closed) && other.To > closed
		if other.switchName == s.Switch && epoch != s.Epoch && isNext {
			end = min(end, max(other.From, closed, from+1))
		}
	}
	n.coverage.doubt(s.Switch, Span{From: from, To: end})
}

func (c *Coverage) doubt(switchName string, span Span) {
	c.Doubts = append(c.Doubts, Doubt{Span: span, Switch: switchName})
}

// finishTimes completes the coverage's Span and Doubts.
func (n *numbering) finishTimes() {
	c := n.coverage
	for _, s := range n.inexactLedgers {
		if !n.exact[s.Epoch] {
			n.doubtAfterLedger(s)
		}
	}
	for _, u := range c.UnknownLosses {
		c.doubt(u.Switch, u.Span)
	}
	if c.OlderRemoved && c.Oldest != nil {
		c.doubt("", Span{From: math.MinInt64, To: c.Oldest.UnixNano()})
	}
	c.Span = c.Span.Within(n.scope.Span())
}
