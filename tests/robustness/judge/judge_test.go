package judge

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func second(n int) time.Time { return time.Unix(int64(n), 0) }

// story is what happened, and all that ringtap said of it.
type story struct {
	reconfigured bool
	truth        Truth
	status       Status
	counters     Switch
	dataset      Dataset

	whole, part, live Coverage
	forgotten         map[string]bool
	erased            bool
}

var (
	partRange = Range{second(10), second(45)}
	liveRange = Range{second(60), second(61)}
)

// honestStory has one packet a second. Stream a has packets 0 to 99, and lost 20 to 29.
// Stream b has 100 to 149, and its collector and then its switch were killed after 140.
func honestStory() *story {
	s := &story{truth: Truth{Slack: time.Second, Streams: map[string]*Stream{
		"a":         {Collector: "c1"},
		"b":         {Collector: "c1", CountGone: true},
		"elsewhere": {Collector: "c2", CountGone: true, Frames: []Frame{{Packet: 1000}}},
	}}}
	for packet := range 150 {
		stream := s.truth.Streams["a"]
		if packet >= 100 {
			stream = s.truth.Streams["b"]
		}
		absent := packet >= 20 && packet < 30 || packet >= 140
		if !absent {
			s.dataset.Records = append(s.dataset.Records, Record{uint64(len(stream.Frames)), uint32(packet), second(packet)})
		}
		stream.Frames = append(stream.Frames, Frame{uint32(packet), second(packet)})
	}
	s.status.Streams = []Ledger{
		{Epoch: "a", State: "closed", Exact: true, Sent: 100, Collected: 90, Lost: 10, Missing: [][2]uint64{{20, 29}}},
		{Epoch: "b", State: "closed", Sent: 40, Collected: 40},
		{Epoch: "unused", State: "closed", Exact: true},
	}
	s.dataset.Ledgers = slices.Clone(s.status.Streams)
	s.dataset.Gaps = []Gap{{Epoch: "a", Next: 30, Count: 10}}
	s.whole = Coverage{Records: 130, Lost: 10, Inexact: 1}
	s.part = Coverage{Records: 25, Lost: 10}
	s.live = Coverage{Records: 45, Lost: 10, Open: 1}
	return s
}

// verdicts returns the outcome of each check, by its name.
func (s *story) verdicts() map[string]error {
	t := &s.truth
	history, err := t.History("c1", s.dataset.Records)
	return map[string]error{
		"history": err,
		"status":  t.Status("c1", s.status),
		"books":   t.Books(Books{Kept: s.status.Streams, Forgotten: s.forgotten, Reconfigured: s.reconfigured, Switch: s.counters}),
		"ledger":  errors.Join(history.Ledger(s.status.Streams[0], s.erased), history.Ledger(s.status.Streams[1], s.erased)),
		"whole":   history.Answer(Range{}, s.whole),
		"part":    history.Answer(partRange, s.part),
		"live":    t.LiveAnswer("c1", liveRange, s.live),
		"dataset": t.Dataset("c1", s.dataset, s.whole.AdmitsRemoval()),
	}
}

// erase takes records out of the history, and says that segments have gone.
func (s *story) erase(from, to int) {
	s.dataset.Records = slices.Delete(s.dataset.Records, from, to)
	s.erased = true
	s.whole.Records -= uint64(to - from)
	s.whole.RemovedSegments = 1
}

func TestTheTruthIsAccepted(t *testing.T) {
	for name, change := range map[string]func(*story){
		"as it is": func(*story) {},
		"a tail that the switch reports": func(s *story) {
			s.truth.Streams["b"].CountGone = false
			s.counters.Unaccounted = 10
		},
		"a stream that was settled and forgotten": func(s *story) {
			s.truth.Streams["b"].CountGone = false
			s.forgotten = map[string]bool{"b": true}
		},
		"a stream that a rename and a restart left open": func(s *story) {
			s.reconfigured = true
			s.status.Streams[1].State = "open"
		},
		"packets that the switch dropped": func(s *story) {
			s.truth.Untapped = 5
			s.truth.Unwatched = 100
			s.counters.Dropped = 7
		},
		"a list of missing records that is cut short": func(s *story) {
			s.status.Streams[0].Missing = nil
			s.status.Streams[0].Truncated = true
		},
		"an amended ledger": func(s *story) {
			s.dataset.Ledgers = append(s.dataset.Ledgers, Ledger{Epoch: "a", State: "closed", Sent: 5, Collected: 5})
		},
		"a start that was removed": func(s *story) { s.erase(0, 5) },
		"a hole that is counted": func(s *story) {
			s.erase(50, 55)
			s.whole.Removed = 5
			s.dataset.Gaps = append(s.dataset.Gaps, Gap{Epoch: "a", Next: 65, Count: 5})
		},
		"a gap that is counted whole": func(s *story) {
			s.part.Lost = 20
			s.part.AtMost = true
		},
	} {
		s := honestStory()
		change(s)
		for check, err := range s.verdicts() {
			if err != nil {
				t.Errorf("%s: %s: %v", name, check, err)
			}
		}
	}
}

func TestEachLieIsRejected(t *testing.T) {
	for _, lie := range []struct {
		name, check string
		kind        error
		tell        func(s *story, a, b *Ledger)
	}{
		{"phantom loss", "status", ErrInvented, func(_ *story, _, b *Ledger) { b.Sent, b.Overrun = 51, 11 }},
		{"a count for a stream that sent nothing", "status", ErrInvented, func(_ *story, a, _ *Ledger) { a.Epoch = "other" }},
		{"another collector's stream", "status", ErrInvented, func(s *story, _, _ *Ledger) { s.status.Streams[2].Epoch = "elsewhere" }},
		{"exact without the tail", "status", ErrHidden, func(_ *story, _, b *Ledger) { b.Exact = true }},
		{"a stream listed twice", "status", ErrTwice, func(s *story, a, _ *Ledger) { s.status.Streams[2] = *a }},
		{"a wrong sum", "status", ErrContradiction, func(_ *story, a, _ *Ledger) { a.Collected++ }},
		{"more unstored than collected", "status", ErrContradiction, func(_ *story, a, _ *Ledger) { a.Unstored = 91 }},
		{"closed and pending", "status", ErrContradiction, func(_ *story, _, b *Ledger) { b.Collected, b.Pending = 39, 1 }},
		{"a loss that is not listed", "status", ErrContradiction, func(_ *story, a, _ *Ledger) { a.Missing = nil }},
		{"ranges that overlap", "status", ErrContradiction, func(_ *story, a, _ *Ledger) { a.Missing = [][2]uint64{{20, 24}, {24, 28}} }},

		{"a stream left open", "books", ErrHidden, func(_ *story, a, _ *Ledger) { a.State = "open" }},
		{"a noted stream left open by a rename", "books", ErrHidden, func(s *story, a, _ *Ledger) {
			s.reconfigured = true
			a.State = "open"
		}},
		{"a stream left open by a restart", "books", ErrHidden, func(_ *story, _, b *Ledger) { b.State = "open" }},
		{"a tail that the switch knows", "books", ErrHidden, func(s *story, _, _ *Ledger) { s.truth.Streams["b"].CountGone = false }},
		{"a stream in no ledger", "books", ErrHidden, func(_ *story, a, _ *Ledger) { a.Epoch = "other" }},
		{"booked and unaccounted", "books", ErrTwice, func(s *story, _, _ *Ledger) { s.counters.Unaccounted = 1 }},
		{"packets with no record", "books", ErrHidden, func(s *story, _, _ *Ledger) { s.truth.Untapped = 1 }},
		{"phantom drops", "books", ErrInvented, func(s *story, _, _ *Ledger) { s.counters.Dropped = 1 }},

		{"a record never sent", "history", ErrInvented, func(s *story, _, _ *Ledger) { s.dataset.Records[0].Packet = 999 }},
		{"another collector's record", "history", ErrInvented, func(s *story, _, _ *Ledger) { s.dataset.Records[0].Packet = 1000 }},
		{"a wrong number", "history", ErrInvented, func(s *story, _, _ *Ledger) { s.dataset.Records[0].Seq = 1 }},
		{"a record stored twice", "history", ErrTwice, func(s *story, _, _ *Ledger) { s.dataset.Records[0] = s.dataset.Records[1] }},

		{"stored and unstored", "ledger", ErrTwice, func(_ *story, a, _ *Ledger) { a.Unstored = 1 }},
		{"stored and missing", "ledger", ErrTwice, func(_ *story, a, _ *Ledger) { a.Missing = [][2]uint64{{21, 30}} }},
		{"collected and not there", "ledger", ErrHidden, func(s *story, _, _ *Ledger) { s.dataset.Records = s.dataset.Records[1:] }},

		{"a wrong count of records", "whole", ErrContradiction, func(s *story, _, _ *Ledger) { s.whole.Records++ }},
		{"a gap booked again", "whole", ErrInvented, func(s *story, _, _ *Ledger) { s.whole.Lost = 21 }},
		{"a tail that is not admitted", "whole", ErrHidden, func(s *story, _, _ *Ledger) { s.whole.Inexact = 0 }},
		{"no loss in a range with loss", "part", ErrHidden, func(s *story, _, _ *Ledger) { s.part.Lost = 0 }},
		{"loss from outside the range", "part", ErrInvented, func(s *story, _, _ *Ledger) { s.part.Lost = 11 }},
		{"more than was sent by then", "live", ErrInvented, func(s *story, _, _ *Ledger) { s.live.Records = 60 }},
		{"an open stream that is not admitted", "live", ErrHidden, func(s *story, _, _ *Ledger) { s.live.Open = 0 }},

		{"no row for a gap", "dataset", ErrHidden, func(s *story, _, _ *Ledger) { s.dataset.Gaps = nil }},
		{"a gap's row twice", "dataset", ErrTwice, func(s *story, _, _ *Ledger) { s.dataset.Gaps = slices.Repeat(s.dataset.Gaps, 2) }},
		{"a gap in the wrong place", "dataset", ErrTwice, func(s *story, _, _ *Ledger) { s.dataset.Gaps[0].Next++ }},
		{"a gap past the end", "dataset", ErrInvented, func(s *story, _, _ *Ledger) { s.dataset.Gaps[0].Next = 101 }},
		{"a tail with no ledger", "dataset", ErrHidden, func(s *story, _, _ *Ledger) { s.dataset.Ledgers = s.dataset.Ledgers[:1] }},
		{"an exact row without the tail", "dataset", ErrHidden, func(s *story, _, _ *Ledger) { s.dataset.Ledgers[1].Exact = true }},
		{"a hole that is not counted", "dataset", ErrHidden, func(s *story, _, _ *Ledger) { s.erase(50, 55) }},
		{"a start that is not admitted", "dataset", ErrHidden, func(s *story, _, _ *Ledger) { s.dataset.Records = s.dataset.Records[5:] }},
	} {
		s := honestStory()
		lie.tell(s, &s.status.Streams[0], &s.status.Streams[1])
		err := s.verdicts()[lie.check]
		if !errors.Is(err, lie.kind) {
			t.Errorf("%s: want %q from the check of %s, got %v", lie.name, lie.kind, lie.check, err)
		}
	}
}
