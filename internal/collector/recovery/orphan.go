package recovery

import (
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/store"
)

// endedWithCollector is the error that a recovered stream shows.
const endedWithCollector = "it ended when the collector stopped"

// orphan is a stream that was open when its collector was killed.
type orphan struct {
	stream     books.Stream // already in the state that it will close in
	stored     store.Stored
	lastRecord int64 // the time of its last record in ns since the Unix epoch, or 0
}

// savedOrphan returns a stream that the checkpoint has.
func savedOrphan(s books.Stream, stored store.Stored) *orphan {
	s.State = books.AwaitingCount
	return &orphan{stream: s, stored: stored}
}

// foundOrphan returns a stream that is known only by its records, of which first are the earliest.
func foundOrphan(first *store.Batch) *orphan {
	opened, _ := first.GapSpan()
	return &orphan{stream: books.Stream{
		Source: books.Source{Switch: first.Switch},
		Target: books.Target{Epoch: first.Epoch},
		State:  books.SourceUnknown,
		Opened: time.Unix(0, opened),
	}}
}

// book enters a batch that is in the history, or is about to be.
func (o *orphan) book(b *store.Batch) {
	o.stream.Ledger.Add(b)
	o.stored.Add(b)
	if b.Len() > 0 {
		o.lastRecord = b.Clock.UnixNano(b.Record(b.Len() - 1))
	}
}

// unstoredPart returns the part of a batch from the ring file that the history lacks, if there is one.
func (o *orphan) unstoredPart(whole *store.Batch) (part store.Batch, found bool) {
	next := o.stored.Next
	if whole.First+uint64(whole.Len()) <= next {
		return store.Batch{}, false
	}
	alreadyStored := next - min(next, whole.First)
	part = whole.Slice(int(alreadyStored), whole.Len())

	// What the ring no longer has was written over before it could be stored.
	absent := part.First - next
	lost := min(part.Gap.Lost, absent)
	part.Gap = store.Gap{Lost: lost, Overrun: absent - lost}
	part.GapStart = o.lastRecord
	return part, true
}

// finish ends the stream at its last record, and stores its books in the history, which may be nil.
func (o *orphan) finish(history *store.HistoryWriter) books.Stream {
	s := o.stream
	s.Error = endedWithCollector
	s.Closed = s.Opened
	if o.lastRecord != 0 {
		s.Closed = time.Unix(0, o.lastRecord)
	}

	// The pending records leave the ledger for now. They come back with the switch's final count.
	s.Ledger = books.Ledger{Ledger: s.Ledger.Ledger}
	s.Ledger.Sent = s.Ledger.Booked()
	s.Ledger.Pending = 0
	if history == nil {
		return s
	}

	s.Ledger.Unstored = s.Ledger.Collected - min(s.Ledger.Collected, o.stored.Taken)
	if s.Ledger.Sent > o.stored.Next {
		history.Append(&store.Batch{
			Switch: s.Source.Switch,
			Epoch:  s.Target.Epoch,
			First:  s.Ledger.Sent,
			Clock:  store.Clock{Wall: s.Closed.UnixNano()},
			Gap:    store.Gap{Unstored: s.Ledger.Sent - o.stored.Next},
		})
	}
	history.CloseStream(s.ForHistory())
	return s
}
