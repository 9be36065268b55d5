package export

import (
	"os"
	"slices"

	"github.com/klauspost/compress/s2"
)

// spoolMemory is how many bytes a spool holds before it moves them to its file.
const spoolMemory = 16 << 20

// spool sorts bytes by partition, in bounded memory and with one file.
type spool struct {
	place      Place
	partitions []partition // in the order of their first bytes
	queues     map[partition]*queue
	inMemory   int // bytes

	file       *os.File // nil until it is needed. It has no name, so it goes with the process.
	fileSize   int64
	compressed []byte
}

// queue is the bytes of one partition: first those in the spool's file, and then those in memory.
type queue struct {
	extents []extent
	tail    []byte
}

// extent is where some compressed bytes lie in a spool's file.
type extent struct {
	offset int64
	size   int
}

func newSpool(place Place) *spool { return &spool{place: place, queues: map[partition]*queue{}} }

// add appends a copy of some bytes to a partition's.
func (s *spool) add(p partition, data []byte) error {
	q := s.queues[p]
	if q == nil {
		q = new(queue)
		s.queues[p] = q
		s.partitions = append(s.partitions, p)
	}
	q.tail = append(q.tail, data...)
	s.inMemory += len(data)
	if s.inMemory < spoolMemory {
		return nil
	}
	return s.spill()
}

// spill moves all bytes from memory to the file.
func (s *spool) spill() error {
	if s.file == nil {
		temp, err := createTemp(s.place)
		if err != nil {
			return err
		}
		s.file = temp
		_ = os.Remove(temp.Name()) // close tries again
	}

	for _, p := range s.partitions {
		q := s.queues[p]
		if len(q.tail) == 0 {
			continue
		}
		s.compressed = s2.Encode(s.compressed[:cap(s.compressed)], q.tail) //nolint:staticcheck // old histories need S2 anyway
		if _, err := s.file.Write(s.compressed); err != nil {
			return err
		}
		q.extents = append(q.extents, extent{offset: s.fileSize, size: len(s.compressed)})
		q.tail = nil
		s.fileSize += int64(len(s.compressed))
	}
	s.inMemory = 0
	return nil
}

// read lends a partition's bytes to visit, in order and in pieces. What was added in one call lies in one piece.
func (s *spool) read(p partition, visit func([]byte) error) error {
	q := s.queues[p]
	var piece []byte
	for _, e := range q.extents {
		s.compressed = slices.Grow(s.compressed[:0], e.size)[:e.size]
		_, err := s.file.ReadAt(s.compressed, e.offset)
		if err != nil {
			return err
		}
		piece, err = s2.Decode(piece, s.compressed)
		if err != nil {
			return err
		}
		if err := visit(piece); err != nil {
			return err
		}
	}
	return visit(q.tail)
}

func (s *spool) close() {
	if s.file != nil {
		discardTemp(s.file)
	}
}
