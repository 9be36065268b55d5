package store

import (
	"errors"
	"os"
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
	failed  func(error) // told of errors in the background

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
	if c := s.current; c != nil && (c.size+size > s.sizeLimit() || c.blocks() == maxSegmentBlocks) {
		s.finishCurrent()
	}
	if s.current == nil {
		s.prune()
		s.number++
		var err error
		if s.current, err = createSegment(segmentPath(s.dir, s.number)); err != nil {
			return err
		}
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
			if err := c.file.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
				s.failed(err)
			}
		})
	}
}

func (s *segmentSet) finishCurrent() {
	if c := s.current; c != nil {
		s.current = nil
		s.background.Go(func() {
			if err := c.finish(); err != nil {
				s.failed(err)
			}
		})
	}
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
	total := s.sizeLimit()
	for i := len(paths) - 1; i >= 0; i-- {
		info, err := os.Stat(paths[i])
		if err != nil || s.current != nil && paths[i] == s.current.file.Name() {
			continue
		}
		total += info.Size()
		if s.maxSize > 0 && total > s.maxSize || s.maxAge > 0 && time.Since(info.ModTime()) > s.maxAge {
			if err := os.Remove(paths[i]); err != nil {
				s.failed(err)
			}
		}
	}
}

func (s *segmentSet) close() {
	s.finishCurrent()
	s.background.Wait()
}
