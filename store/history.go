package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// History reads a directory that a HistoryWriter wrote or is writing. Each call
// sees the blocks that were written when it reached their segment.
type History struct {
	dir string

	// Damage, if set, is told of each part that cannot be read, and reading goes
	// on past it. If it is nil, reading goes on too, and returns those errors at the end.
	Damage func(*DamageError)
}

// OpenHistory opens the history in dir.
func OpenHistory(dir string) (*History, error) {
	paths, _, err := listSegments(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read a history: %w; name the directory that the collector's --store names", err)
	}
	if _, err := os.Stat(filepath.Join(dir, lockName)); err != nil && len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no history: name the directory that the collector's --store names", dir)
	}
	return &History{dir: dir}, nil
}

// ID tells the history from any other. It is empty if that part was not copied along.
func (h *History) ID() string {
	id, _ := os.ReadFile(filepath.Join(h.dir, lockName))
	return strings.TrimSpace(string(id))
}

// Has reports whether a segment is still there.
func (h *History) Has(segment uint64) bool {
	_, err := os.Stat(segmentPath(h.dir, segment))
	return err == nil
}

// Position is a place between two blocks of a history. The zero value is its start.
type Position struct {
	Segment uint64 `json:"segment"`
	Offset  int64  `json:"offset"`
}

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool {
	return p.Segment < q.Segment || p.Segment == q.Segment && p.Offset < q.Offset
}

// Selection chooses blocks. A zero field sets no bound.
type Selection struct {
	// From and To are compared with the index. A block may hold records on both sides of a bound.
	From, To     time.Time
	After, Until Position
}

// Scan calls visit with each batch, in the order that the collector read them.
// It stops at visit's first error and returns it. It reads only the blocks that
// the index places between from and to, either of which may be zero for no bound.
func (h *History) Scan(from, to time.Time, visit func(*Batch) error) error {
	var buffer BlockBuffer
	return h.Blocks(Selection{From: from, To: to}, func(b Block) error {
		batches, err := b.Read(&buffer)
		for i := 0; i < len(batches) && err == nil; i++ {
			err = visit(&batches[i])
		}
		return err
	})
}

// ClosedStreams returns the ledgers of the streams that have closed, oldest first.
// A ledger that was amended after a restart is given as it now stands.
func (h *History) ClosedStreams() (streams []ClosedStream, err error) {
	place := map[[2]int64]int{}
	err = h.Blocks(Selection{}, func(b Block) error {
		s, err := b.Ledger()
		if s == nil {
			return err
		}
		key := [2]int64{int64(s.Epoch), s.Opened.UnixNano()}
		if _, seen := place[key]; !seen {
			place[key], streams = len(streams), append(streams, ClosedStream{})
		}
		streams[place[key]] = *s
		return nil
	})
	return streams, err
}

// Blocks calls visit with each block that is selected, in order, and reads none
// of them. It stops at visit's first error, unless that is a DamageError.
func (h *History) Blocks(selection Selection, visit func(Block) error) error {
	paths, _, err := listSegments(h.dir)
	if err != nil {
		return err
	}
	var damaged []error
	damage := h.Damage
	if damage == nil {
		damage = func(e *DamageError) { damaged = append(damaged, e) }
	}
	for _, path := range paths {
		blocks, err := selection.blocksOf(path, damage)
		if err != nil {
			return err
		}
		for _, b := range blocks {
			err := visit(b)
			if e, ok := errors.AsType[*DamageError](err); ok {
				damage(e)
			} else if err != nil {
				return err
			}
		}
	}
	return errors.Join(damaged...)
}

func (sel Selection) blocksOf(path string, damage func(*DamageError)) (blocks []Block, err error) {
	number, _ := segmentNumber(path)
	bounded := sel.Until != Position{}
	if number < sel.After.Segment || bounded && number > sel.Until.Segment {
		return nil, nil
	}
	s, err := openSegment(path, damage)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // it passed a cap meanwhile
	} else if err != nil {
		return nil, err
	}
	defer s.file.Close() //nolint:errcheck // only read
	// Sub stops at the limits of a Duration, where UnixNano would wrap.
	from, to := int64(sel.From.Sub(time.Unix(0, 0))), int64(math.MaxInt64)
	if !sel.To.IsZero() {
		to = int64(sel.To.Sub(time.Unix(0, 0)))
	}
	for _, ref := range s.blocks(from, to) {
		b := Block{path: path, segment: number, ref: ref}
		if ref.kind != kindIndex && ref.to >= from && ref.from <= to && sel.After.Before(b.End()) && (!bounded || !sel.Until.Before(b.End())) {
			blocks = append(blocks, b)
		}
	}
	return blocks, nil
}
