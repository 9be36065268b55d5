package store

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	maxSegmentSize = 256 << 20
	maxSegmentAge  = time.Hour

	// segmentsPerCap makes a segment a small part of each cap, since old
	// records go a whole segment at a time.
	segmentsPerCap = 8
)

// segmentSet is a history's directory as its writer sees it: it starts and
// finishes segments, and removes old ones. One goroutine uses it.
type segmentSet struct {
	dir     string
	maxSize int64
	maxAge  time.Duration
	// onFailure is called with the errors that no caller waits for, on any goroutine.
	onFailure func(error)

	number   uint64 // of the newest segment
	current  *segmentWriter
	unsynced bool

	syncing    sync.Mutex // held while the current segment is being synced
	background sync.WaitGroup
}

func (s *segmentSet) sizeLimit() int64 {
	if s.maxSize == 0 {
		return maxSegmentSize
	}
	return min(maxSegmentSize, s.maxSize/segmentsPerCap)
}

func (s *segmentSet) ageLimit() time.Duration {
	if s.maxAge == 0 {
		return maxSegmentAge
	}
	return min(maxSegmentAge, s.maxAge/segmentsPerCap)
}

// append writes a block, to a new segment if it must. After a failure the next
// block starts a new segment, in case the fault lay with the file.
func (s *segmentSet) append(h blockHeader, desc, data []byte) error {
	size := blockHeaderSize + int64(len(desc)+len(data))
	if s.current != nil && !s.current.hasRoom(size, s.sizeLimit()) {
		s.finishCurrent()
	}
	if s.current == nil {
		s.prune()
		s.number++
		segment, err := createSegment(segmentPath(s.dir, s.number))
		if err != nil {
			return err
		}
		s.current = segment
	}
	if err := s.current.append(h, desc, data); err != nil {
		_ = s.current.finish() // its index is likely to fail as the block did, and readers need none
		s.current = nil
		return err
	}
	s.unsynced = true
	return nil
}

// tick does the work that is due by the clock. It does not wait for the disk.
func (s *segmentSet) tick() {
	c := s.current
	switch {
	case c == nil:
	case time.Since(c.created) > s.ageLimit():
		s.finishCurrent()
	case s.unsynced && s.syncing.TryLock():
		s.unsynced = false
		s.background.Go(func() {
			defer s.syncing.Unlock()
			err := c.file.Sync()
			if err != nil && !errors.Is(err, os.ErrClosed) {
				s.onFailure(err)
			}
		})
	}
}

// finishCurrent finishes the current segment, if there is one, in the background.
func (s *segmentSet) finishCurrent() {
	segment := s.current
	if segment == nil {
		return
	}
	s.current = nil
	s.background.Go(func() {
		if err := segment.finish(); err != nil {
			s.onFailure(err)
		}
	})
}

// prune removes the oldest segments until the rest, and a full new one, are within the caps.
func (s *segmentSet) prune() {
	if s.maxSize == 0 && s.maxAge == 0 {
		return
	}
	paths, _, err := listSegments(s.dir)
	if err != nil {
		return // the next write will say what is wrong with the directory
	}

	total := s.sizeLimit() // the room kept for the current segment, or the next
	for _, path := range slices.Backward(paths) {
		if s.current != nil && path == s.current.file.Name() {
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			continue
		}

		total += info.Size()
		overSize := s.maxSize > 0 && total > s.maxSize
		overAge := s.maxAge > 0 && time.Since(info.ModTime()) > s.maxAge
		if overSize || overAge {
			if err := os.Remove(path); err != nil {
				s.onFailure(err)
			}
		}
	}
}

func (s *segmentSet) close() {
	s.finishCurrent()
	s.background.Wait()
}
