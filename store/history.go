package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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

// Scan calls visit with each batch, in the order that the collector read them.
// It stops at visit's first error and returns it.
//
// It reads only the blocks that the index places between from and to, either
// of which may be zero for no bound. A block may hold records on both sides of a bound.
func (h *History) Scan(from, to time.Time, visit func(*Batch) error) error {
	var (
		buf, decoded []byte
		runs         []Batch
		named        = map[uint32]string{}
	)
	return h.eachBlock(kindRecords, func(s *segmentReader, ref blockRef) error {
		if !from.IsZero() && time.Unix(0, ref.to).Before(from) || !to.IsZero() && time.Unix(0, ref.from).After(to) {
			return nil
		}
		desc, records, err := s.readBlock(ref, &buf)
		if err == nil && ref.encoding != encodingRaw {
			decoded, err = decodeColumns(decoded, records, int(ref.records))
			records = decoded
		}
		if err == nil {
			runs, err = parseRuns(runs[:0], desc, records, named)
		}
		if err != nil {
			s.report(ref.offset, ref.size(), err)
			return nil
		}
		for i := range runs {
			if err := visit(&runs[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// ClosedStreams returns the ledgers of the streams that have closed, oldest first.
func (h *History) ClosedStreams() ([]ClosedStream, error) {
	var streams []ClosedStream
	var buf []byte
	err := h.eachBlock(kindLedger, func(s *segmentReader, ref blockRef) error {
		var stream ClosedStream
		desc, _, err := s.readBlock(ref, &buf)
		if err == nil {
			err = json.Unmarshal(desc, &stream)
		}
		if err != nil {
			s.report(ref.offset, ref.size(), err)
		} else {
			streams = append(streams, stream)
		}
		return nil
	})
	return streams, err
}

func (h *History) eachBlock(kind blockKind, visit func(*segmentReader, blockRef) error) error {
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
		s, err := openSegment(path, damage)
		if errors.Is(err, fs.ErrNotExist) {
			continue // it passed a cap meanwhile
		} else if err != nil {
			return err
		}
		for _, ref := range s.blocks() {
			if ref.kind == kind && err == nil {
				err = visit(s, ref)
			}
		}
		_ = s.file.Close() // only read
		if err != nil {
			return err
		}
	}
	return errors.Join(damaged...)
}
