package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// History reads a directory that a HistoryWriter wrote or is writing. Each call
// sees the segments that there were when it began, with the blocks that each had when it was reached.
type History struct {
	dir string

	// Damage, if set, is called with each part that cannot be read, and reading goes
	// on past it. If it is nil, reading goes on too, and returns those errors at the end.
	Damage func(*DamageError)
}

// OpenHistory opens the history in dir.
func OpenHistory(dir string) (*History, error) {
	paths, _, err := listSegments(dir)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("cannot read a history: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read a history: %w; name the directory that the collector's --store names", err)
	}
	_, err = os.Stat(filepath.Join(dir, lockName))
	if err != nil && len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no history: name the directory that the collector's --store names", dir)
	}
	return &History{dir: dir}, nil
}

// ID distinguishes the history from any other. It is empty in a copy that lacks the lock file, which holds it.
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
	if p.Segment != q.Segment {
		return p.Segment < q.Segment
	}
	return p.Offset < q.Offset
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
		if err != nil {
			return err
		}
		for i := range batches {
			if err := visit(&batches[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// ClosedStreams returns the ledgers of the streams that have closed, oldest first.
// A ledger that was amended after a restart is given as it now stands.
func (h *History) ClosedStreams() (streams []ClosedStream, err error) {
	type streamKey struct {
		epoch  uint32
		opened int64
	}
	indexOf := map[streamKey]int{}
	err = h.Blocks(Selection{}, func(b Block) error {
		s, err := b.Ledger()
		if s == nil {
			return err
		}
		key := streamKey{epoch: s.Epoch, opened: s.Opened.UnixNano()}
		if i, ok := indexOf[key]; ok {
			streams[i] = *s
			return nil
		}
		indexOf[key] = len(streams)
		streams = append(streams, *s)
		return nil
	})
	return streams, err
}

// Blocks calls visit with each block that is selected, in order, and reads none
// of them. It stops at visit's first error, unless that is a DamageError.
func (h *History) Blocks(selection Selection, visit func(Block) error) error {
	segments, err := h.Segments(selection.After, selection.Until)
	if err != nil {
		return err
	}
	var damaged []error
	damage := h.Damage
	if damage == nil {
		damage = func(e *DamageError) { damaged = append(damaged, e) }
	}

	from, to := selection.timeBounds()
	for _, segment := range segments {
		if segment.Finished && !segment.index.overlaps(from, to) {
			continue
		}
		blocks, err := segment.Blocks(damage)
		if err != nil {
			return err
		}
		for _, b := range blocks {
			if !b.ref.overlaps(from, to) {
				continue
			}
			err := visit(b)
			damageErr, ok := errors.AsType[*DamageError](err)
			if ok {
				damage(damageErr)
				continue
			}
			if err != nil {
				return err
			}
		}
	}
	return errors.Join(damaged...)
}

// timeBounds returns From and To in ns since the Unix epoch.
func (sel Selection) timeBounds() (from, to int64) {
	// Sub stops at the limits of a Duration, where UnixNano would wrap.
	from = int64(sel.From.Sub(time.Unix(0, 0)))
	if sel.To.IsZero() {
		return from, math.MaxInt64
	}
	return from, int64(sel.To.Sub(time.Unix(0, 0)))
}
