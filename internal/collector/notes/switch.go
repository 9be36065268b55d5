package notes

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/scan"
)

const (
	// lag is how long before it arrives a reading may have been taken.
	lag = int64(500 * time.Millisecond)
	// pause is a time between two readings that a running controller does not leave. It relays four a second.
	pause = time.Second
	// leastRun is longer than a command that runs once goes on relaying.
	leastRun = time.Second
)

// Reading is what a controller has relayed of a switch at one time.
type Reading struct {
	At time.Time
	// Matched and Sent are the switch's counters. SentHere is what it has sent in this collector's streams, or nil if that is unknown.
	Matched, Sent uint64
	SentHere      *uint64
	// TapDigest changes when the switch is to record other packets, or to send their records elsewhere. 0 means unknown.
	TapDigest uint64
	// RateCapped means that the switch holds records back above some rate.
	RateCapped bool
}

// switchNotes is the notes of one switch.
type switchNotes struct {
	// settled has, for each kind, the spans that no later reading can change.
	settled [scan.NoteKinds][]scan.Span
	unsent  unsentCount

	// last is zero before the first reading. runStart is when readings last began to come without a pause.
	last     Reading
	runStart time.Time
	// elsewhere is the last reading that had SentHere, and elsewhereInRun says that it came from a running controller.
	elsewhere      Reading
	elsewhereInRun bool
}

// add joins a span to the last of its kind if they overlap.
func (s *switchNotes) add(kind scan.NoteKind, span scan.Span) {
	spans := s.settled[kind]
	last := len(spans) - 1
	if last >= 0 && span.From <= spans[last].To && span.To >= spans[last].From {
		spans[last] = spans[last].With(span)
	} else {
		s.settled[kind] = append(spans, span)
	}
}

// isInRun reports whether the last reading came from a running controller.
func (s *switchNotes) isInRun() bool { return s.last.At.Sub(s.runStart) >= leastRun }

func (s *switchNotes) take(r Reading) {
	if s.last.At.IsZero() {
		s.unsent.restart(int64(r.Matched - r.Sent))
	} else {
		s.compare(r)
	}
	if s.last.At.IsZero() || r.At.Sub(s.last.At) > pause {
		s.runStart = r.At
	}
	s.last = r
	if r.SentHere != nil {
		s.elsewhere = r
		s.elsewhereInRun = s.isInRun()
	}
}

// compare notes what has happened since the last reading.
func (s *switchNotes) compare(r Reading) {
	since := scan.ThroughTimes(s.last.At, r.At)
	s.add(scan.Checked, since)
	since.From -= lag

	restarted := r.Matched < s.last.Matched || r.Sent < s.last.Sent
	if restarted {
		s.add(scan.Unsent, since) // what it had counted since the last reading has gone
		s.settleUnsent(0)
		s.unsent.restart(0)
	}
	s.unsent.take(int64(r.Matched-r.Sent), since, r.Matched == s.last.Matched)
	s.settleUnsent(openRises)

	if r.TapDigest != s.last.TapDigest {
		change := scan.Span{From: r.At.UnixNano() - lag, To: r.At.UnixNano() + lag}
		if s.isInRun() { // a command that runs once changes nothing before it relays
			change = change.With(since)
		}
		s.add(scan.TapChanged, change)
	}
	if s.standbyMayHaveServed(r) {
		s.add(scan.TapChanged, scan.Through(s.elsewhere.At.UnixNano()-lag, r.At.UnixNano()+lag))
	}
}

// standbyMayHaveServed reports whether other collectors got records while a running controller did not reach this one.
func (s *switchNotes) standbyMayHaveServed(r Reading) bool {
	before := &s.elsewhere
	if r.SentHere == nil || !s.elsewhereInRun || r.At.Sub(before.At) <= pause {
		return false
	}
	return r.Sent-*r.SentHere != before.Sent-*before.SentHere
}

// settleUnsent keeps only the latest rises open.
func (s *switchNotes) settleUnsent(open int) {
	settled := max(len(s.unsent.rises)-open, 0)
	for _, rise := range s.unsent.rises[:settled] {
		s.add(scan.Unsent, rise.span)
	}
	s.unsent.rises = slices.Delete(s.unsent.rises, 0, settled)
}

func (s *switchNotes) notes(name string, now time.Time) (all []scan.Note) {
	current := switchNotes{settled: s.settled}
	current.settled[scan.Unsent] = slices.Clone(s.settled[scan.Unsent])
	for _, rise := range s.unsent.rises {
		current.add(scan.Unsent, rise.span)
	}
	for kind, spans := range current.settled {
		for _, span := range spans {
			all = append(all, scan.Note{Switch: name, Kind: scan.NoteKind(kind), Span: span})
		}
	}

	readingIsDue := s.isInRun() && now.Sub(s.last.At) <= 2*pause
	if readingIsDue || s.last.RateCapped {
		all = append(all, scan.Note{Switch: name, Kind: scan.Unchecked, Span: scan.Span{From: s.last.At.UnixNano(), To: math.MaxInt64}})
	}
	return all
}

// shrinkTo leaves so many spans of each kind. That never makes a note claim more: doubts are joined, and the oldest of the others go.
func (s *switchNotes) shrinkTo(most int, now int64) {
	for kind := range scan.NoteKinds {
		spans := s.settled[kind]
		if len(spans) <= most {
			continue
		}
		slices.SortFunc(spans, func(a, b scan.Span) int { return cmp.Compare(a.From, b.From) })
		for kind.IsDoubt() && len(spans) > most {
			i := closest(spans, now)
			spans = slices.Replace(spans, i, i+2, spans[i].With(spans[i+1]))
		}
		s.settled[kind] = slices.Delete(spans, 0, len(spans)-most)
	}
}

// closest returns the span that is nearest to the next one, for its age. So recent times stay the most exact.
func closest(spans []scan.Span, now int64) (index int) {
	lowest := math.Inf(1)
	for i, next := range spans[1:] {
		distance := (float64(next.From) - float64(spans[i].To)) / max(float64(now)-float64(next.From), 1)
		if distance < lowest {
			lowest = distance
			index = i
		}
	}
	return index
}
