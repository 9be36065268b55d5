package scan

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ringtap/ringtap/store"
)

// Source is where records are read from: a history, or a disk buffer.
type Source struct {
	// Damage, if set, is called for each part that cannot be read. Reading goes on past it.
	Damage func(error)

	path         string
	history      *store.History // nil for a disk buffer
	after, until store.Position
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

// Between returns the blocks of a history between two positions.
func (s Source) Between(after, until store.Position) Source {
	s.after, s.until = after, until
	return s
}

// Again returns the blocks that an earlier scan read, for another pass. It reports no damage a second time.
func (s Source) Again(earlier *Coverage) Source {
	s.until = earlier.End
	s.Damage = nil
	return s
}

// block is up to a block of records, or a ledger. It can be read on any goroutine.
type block interface {
	Read(*store.BlockBuffer) ([]store.Batch, error)
	Ledger() (*store.ClosedStream, error)
}

// blocks calls visit with each block that may hold something in the scope's time range. It notes where it ends in c.
func (s Source) blocks(scope Scope, c *Coverage, visit func(block) error) error {
	if s.history == nil {
		return s.ringBlocks(visit)
	}
	history := *s.history
	history.Damage = func(e *store.DamageError) { s.noteDamage(c, e) }
	selection := store.Selection{From: scope.From, To: scope.To, After: s.after, Until: s.until}
	return history.Blocks(selection, func(b store.Block) error {
		c.End = b.End()
		return visit(b)
	})
}

func (s Source) noteDamage(c *Coverage, err error) {
	c.Damaged++
	if s.Damage != nil {
		s.Damage(err)
	}
}

// ringBlock is records that were copied out of a disk buffer.
type ringBlock []store.Batch

func (b ringBlock) Read(*store.BlockBuffer) ([]store.Batch, error) { return b, nil }
func (ringBlock) Ledger() (*store.ClosedStream, error)             { return nil, nil }

func (s Source) ringBlocks(visit func(block) error) error {
	const blockSize = 1 << 20
	ring, err := store.OpenRing(s.path)
	if err != nil {
		return fmt.Errorf("%w; name a history's directory, or a .ring file", err)
	}
	defer ring.Close() //nolint:errcheck // only read

	var gathered ringBlock
	size := 0
	store.NewReader(ring, store.ReaderOptions{}).Finish(time.Now(), func(b *store.Batch) {
		if err != nil {
			return // the reader cannot be stopped
		}
		copied := *b
		copied.Records = slices.Clone(b.Records)
		gathered = append(gathered, copied)
		size += len(b.Records) + store.RecordSize
		if size >= blockSize {
			err = visit(gathered)
			gathered, size = nil, 0
		}
	})
	if err != nil {
		return err
	}
	return visit(gathered)
}
