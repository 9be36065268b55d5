package scan

import (
	"errors"
	"time"

	"github.com/ringtap/ringtap/store"
)

// This file turns a history into the items of a scan.

// block is up to a block of records, or a ledger. It can be read on any goroutine.
type block interface {
	Read(*store.BlockBuffer) ([]store.Batch, error)
	Ledger() (*store.ClosedStream, error)
}

// item is one step of a scan, which is one of the things below. Items can be made on a collector, and taken by its client.
type item struct {
	block block
	// numbersOnly is set for a block outside the time range, which is read to see what a breach took.
	numbersOnly bool
	// ruledOut is set for a block of a segment in which no record passes the filter.
	ruledOut bool
	// summed, unless it is empty, is the span in which digests have stood for the records of the block's segment.
	summed Span

	// digest is a part that needs no reading.
	digest *Part
	// skip stands for blocks that are not read.
	skip   bool
	breach *breach
	damage error
	survey *survey // the first item of a history
	ending *ending // the last
}

// survey is what a scan of a history finds out before it reads a block.
type survey struct {
	live, olderRemoved, endsEarly bool
	// booksDamaged means that one of the small files could not be read.
	booksDamaged bool
	// oldest is the time of the oldest record. It is zero if there is none, or if the time range cannot start before it.
	oldest    time.Time
	unsettled []unsettledStream
	notes     []Note
}

// ending is what is known once all blocks have been listed.
type ending struct {
	end     store.Position // after the last block that was not skipped
	skipped Span           // holds all blocks that were
}

func isDamage(err error) bool {
	_, is := errors.AsType[*store.DamageError](err)
	return is
}

func (s Source) isWhole() bool { return !s.isStep && s.after == store.Position{} }

// historyItems reads the small files first. What leaves them meanwhile is then in the segments.
func (s Source) historyItems(scope *Scope, visit func(item) error) error {
	found := &survey{live: s.history.Live()}
	unwritten, err := s.readBooks(found)
	if err != nil {
		return explainDenied(err)
	}
	if scope.WithNotes {
		found.notes, err = notesIn(s.name, scope)
	}
	if isDamage(err) {
		unwritten = append(unwritten, item{damage: err})
	} else if err != nil {
		return explainDenied(err)
	}
	w, err := newWalk(s, scope)
	if err != nil {
		return explainDenied(err)
	}
	found.olderRemoved = w.olderRemoved()
	found.endsEarly = w.endsEarly
	if s.isWhole() && (found.olderRemoved || !scope.From.IsZero()) {
		found.oldest, err = w.oldest()
		if err != nil {
			return err
		}
		if found.olderRemoved {
			found.oldest = s.wholeSince(found.oldest)
		}
	}

	if err := visit(item{survey: found}); err != nil {
		return err
	}
	if err := w.run(visit); err != nil {
		return err
	}
	for _, it := range unwritten {
		if err := visit(it); err != nil {
			return err
		}
	}
	return visit(item{ending: &w.ending})
}

// readBooks adds the unsettled streams to a survey. It returns the gaps and ledgers that no segment has taken yet, and any damage.
func (s Source) readBooks(found *survey) (items []item, err error) {
	if s.isStep {
		return nil, nil
	}
	unsettled, unsettledErr := readUnsettled(s.name)
	gaps, ledgers, unwrittenErr := s.history.Unwritten()
	for _, err := range []error{unsettledErr, unwrittenErr} {
		if isDamage(err) {
			found.booksDamaged = true
			items = append(items, item{damage: err})
		} else if err != nil {
			return nil, err
		}
	}

	found.unsettled = unsettled
	items = append(items, item{block: memoryBlock{batches: gaps}})
	for i := range ledgers {
		items = append(items, item{block: memoryBlock{ledger: &ledgers[i]}})
	}
	return items, nil
}

// begin takes a history's survey.
func (n *numbering) begin(found *survey, source *Source) {
	n.survey = found
	n.coverage.Notes = found.notes
	fromStart := source.after == store.Position{}
	n.complete = source.earlier != nil || fromStart && !found.olderRemoved
	n.broken = source.earlier != nil // a stream may have begun in what an earlier step lacked
	if found.booksDamaged {
		n.coverage.doubt("", always)
	}
	if source.isWhole() {
		n.coverage.noteOldest(n.scope, found.oldest, found.olderRemoved)
	}
}

// end counts the streams that the scan of a history found no final ledger for.
func (n *numbering) end(e *ending) {
	n.coverage.End = e.end
	n.addUnsettled(n.survey.unsettled, n.survey.live)
	n.coverage.Span = n.coverage.Span.With(e.skipped)
	if n.survey.endsEarly && n.broken && !n.survey.live {
		for epoch := range n.unclosed() {
			n.coverage.addInexact(epoch)
		}
	}
}
