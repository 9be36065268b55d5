package scan

import (
	"errors"
	"os"

	"github.com/ringtap/ringtap/store"
)

// Source is where records are read from: a history, or a disk buffer.
type Source struct {
	// Damage, if set, is called for each part that cannot be read. Reading goes on past it.
	Damage func(error)

	path         string
	history      *store.History // nil for a disk buffer
	after, until store.Position
	isStep       bool
	earlier      Streams
}

// Open returns the history in a directory, or the disk buffer in a file.
func Open(path string) (Source, error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return Source{path: path}, nil
	}
	history, err := store.OpenHistory(path)
	return Source{path: path, history: history}, err
}

// Path returns what the source was opened with.
func (s Source) Path() string { return s.path }

// Between returns the blocks of a history between two positions, as one step of reading it while it grows.
// earlier is the Streams of the step before, or nil if that is not known.
func (s Source) Between(after, until store.Position, earlier Streams) Source {
	s.after, s.until = after, until
	s.isStep = true
	s.earlier = earlier
	return s
}

// Again returns the blocks that an earlier scan read, for another pass. It reports no damage a second time.
func (s Source) Again(earlier *Coverage) Source {
	s.until = earlier.End
	s.Damage = nil
	return s
}

// historyScan is what a scan of a history finds out before it reads a block.
type historyScan struct {
	*walk
	live bool
	// unwritten is the gaps and ledgers that no segment has taken yet.
	unwritten []item
	unsettled []unsettledStream
}

// startHistory reads the small files first. What leaves them meanwhile is then in the segments.
func (s Source) startHistory(n *numbering) (h historyScan, err error) {
	h.live = s.history.Live()
	if !s.isStep {
		h.unsettled, err = readUnsettled(s.path)
		if err := s.tolerate(n.coverage, err); err != nil {
			return h, err
		}
		gaps, ledgers, err := s.history.Unwritten()
		if err := s.tolerate(n.coverage, err); err != nil {
			return h, err
		}
		if n.coverage.Damaged > 0 {
			n.coverage.doubt("", always)
		}
		h.unwritten = append(h.unwritten, item{block: memoryBlock{batches: gaps}})
		for i := range ledgers {
			h.unwritten = append(h.unwritten, item{block: memoryBlock{ledger: &ledgers[i]}})
		}
	}

	h.walk, err = newWalk(s, n.scope, func(e *store.DamageError) { _ = s.tolerate(n.coverage, e) })
	if err != nil {
		return h, err
	}
	fromStart := s.after == store.Position{}
	n.complete = s.earlier != nil || fromStart && !h.olderRemoved()
	n.broken = s.earlier != nil // a stream may have begun in what an earlier step lacked
	if !fromStart || s.isStep || n.scope.From.IsZero() && !h.olderRemoved() {
		return h, nil
	}
	oldest, err := h.oldest()
	n.coverage.noteOldest(n.scope, oldest, h.olderRemoved())
	return h, err
}

func (h historyScan) items(visit func(item) error) error {
	if err := h.run(visit); err != nil {
		return err
	}
	for _, it := range h.unwritten {
		if err := visit(it); err != nil {
			return err
		}
	}
	return nil
}

// finish counts the streams that the scan found no final ledger for.
func (h historyScan) finish(n *numbering) {
	n.addUnsettled(h.unsettled, h.live)
	n.coverage.Span = n.coverage.Span.With(h.skipped)
	if h.endsEarly && n.broken && !h.live {
		for epoch := range n.unclosed() {
			n.coverage.addInexact(epoch)
		}
	}
}

// tolerate counts and reports an error that is damage, and returns any other.
func (s Source) tolerate(c *Coverage, err error) error {
	_, isDamage := errors.AsType[*store.DamageError](err)
	if !isDamage {
		return err
	}
	c.Damaged++
	if s.Damage != nil {
		s.Damage(err)
	}
	return nil
}
