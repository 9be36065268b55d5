package drops

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// This file keeps the times at which a switch's silence about a packet proves nothing.

// mostSpans bounds a timeline. One that has more joins its closest neighbours, which can only make drops uncertain.
const mostSpans = 1 << 17

// timeline is a set of times.
type timeline struct {
	spans []scan.Span
	// ordered is how many of the first spans are in order, and apart.
	ordered int
}

func (t *timeline) add(span scan.Span) {
	if span.Empty() {
		return
	}
	t.spans = append(t.spans, span)
	if len(t.spans) < 2*mostSpans {
		return
	}
	for apart := int64(0); len(t.spans) > mostSpans; apart = 2*apart + 1 {
		t.join(apart)
	}
}

// join puts the spans in order, and joins those that lie no further apart than some ns.
func (t *timeline) join(apart int64) {
	slices.SortFunc(t.spans, func(a, b scan.Span) int { return cmp.Compare(a.From, b.From) })
	joined := t.spans[:0]
	for _, span := range t.spans {
		last := len(joined) - 1
		if last >= 0 && (span.From <= joined[last].To || span.From-apart <= joined[last].To) {
			joined[last] = joined[last].With(span)
		} else {
			joined = append(joined, span)
		}
	}
	t.spans = joined
	t.ordered = len(joined)
}

// next returns the first span that ends after a time, or an empty one.
func (t *timeline) next(after int64) scan.Span {
	if t.ordered < len(t.spans) {
		t.join(0)
	}
	i, _ := slices.BinarySearchFunc(t.spans, after, func(s scan.Span, after int64) int { return cmp.Compare(s.To-1, after) })
	if i == len(t.spans) {
		return scan.Span{}
	}
	return t.spans[i]
}

func (t *timeline) overlaps(span scan.Span) bool { return t.next(span.From).Overlaps(span) }
func (t *timeline) holds(span scan.Span) bool    { return t.next(span.From).Within(span) == span }

// evidence is what the ledgers and the notes say of all switches.
type evidence struct {
	// unread is when records of any switch may have gone from the store, or could not be read.
	unread   timeline
	switches map[string]*switchEvidence
}

type switchEvidence struct {
	missing timeline
	// missingBefore has the ends of the gaps whose starts are unknown.
	missingBefore timeline
	// sampled has the streams of which the history left records out. Its summaries do not say when.
	sampled map[uint32]bool
	notes   [scan.NoteKinds]timeline
}

func (e *evidence) of(switchName string) *switchEvidence {
	if e.switches == nil {
		e.switches = map[string]*switchEvidence{}
	}
	if e.switches[switchName] == nil {
		e.switches[switchName] = &switchEvidence{sampled: map[uint32]bool{}}
	}
	return e.switches[switchName]
}

func (e *evidence) addGaps(gaps []scan.Gap) {
	for i := range gaps {
		gap := &gaps[i]
		s := e.of(gap.Switch)
		if gap.Skipped > 0 {
			s.sampled[gap.Epoch] = true
		}
		switch {
		case gap.Missed()+gap.Removed == 0:
		case gap.From == gap.To:
			s.missingBefore.add(scan.Through(gap.To, gap.To))
		default:
			s.missing.add(scan.Through(gap.From, gap.To))
		}
	}
}

// addLedger takes a stream's ledger, or nil. An imported capture counts as complete but for its gaps, so it needs no counters.
func (e *evidence) addLedger(s *store.ClosedStream, window time.Duration) {
	if s != nil && s.Capture != nil {
		captured := scan.ThroughTimes(s.Opened, s.Closed)
		e.of(s.Switch).notes[scan.Checked].add(widened(captured, 2*int64(window)))
	}
}

// addRemoved takes the gaps of a later reading, which differ only by what has gone since.
func (e *evidence) addRemoved(gaps []scan.Gap) {
	for i := range gaps {
		if gaps[i].Removed > 0 {
			e.addGaps(gaps[i : i+1])
		}
	}
}

// addCoverage takes the coverage of a span. Its doubts about the end of one stream are left out: a later witness in the stream ends those.
func (e *evidence) addCoverage(c *scan.Coverage, read scan.Span) {
	for _, doubt := range c.Doubts {
		if doubt.Switch == "" {
			e.unread.add(doubt.Span)
		}
	}
	for _, unknown := range c.UnknownLosses {
		e.of(unknown.Switch).notes[scan.LossUnknown].add(unknown.Span)
	}
	if c.UnknownVersion > 0 {
		e.unread.add(read)
	}
}

func (e *evidence) addNotes(c *scan.Coverage) {
	for _, note := range c.Notes {
		e.of(note.Switch).notes[note.Kind].add(note.Span)
	}
}

// silence is a time in which a stream has no record of some packets.
type silence struct {
	switchName string
	epoch      uint32
	// due is when the records would have been made. between holds it, and reaches from one witness to the next.
	due, between scan.Span
}

// isNoted reports whether a note about a switch, or about all, covers any of a span.
func (e *evidence) isNoted(kind scan.NoteKind, switchName string, span scan.Span) bool {
	return e.of(switchName).notes[kind].overlaps(span) || e.of("").notes[kind].overlaps(span)
}

// doubtAbout says why a silence may not mean that the packets never came.
func (e *evidence) doubtAbout(q silence) Doubt {
	s := e.of(q.switchName)
	switch {
	case s.missing.overlaps(q.due), s.missingBefore.overlaps(q.between), e.unread.overlaps(q.due):
		return MissingRecords
	case e.isNoted(scan.LossUnknown, q.switchName, q.due):
		return MissingRecords
	case e.isNoted(scan.Unsent, q.switchName, q.due), e.isNoted(scan.Unchecked, q.switchName, q.due):
		return UnsentRecords
	case e.isNoted(scan.TapChanged, q.switchName, q.between):
		return TapChanged
	case s.sampled[q.epoch] && !s.notes[scan.WholeFlows].holds(q.due):
		return Sampled
	}
	return noDoubt
}

// isConfirmed reports whether more than its ledger says that a switch sent every record in a silence.
func (e *evidence) isConfirmed(q silence) bool {
	return e.of(q.switchName).notes[scan.Checked].holds(q.due)
}
