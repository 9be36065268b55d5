package store

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"time"

	"github.com/klauspost/crc32"
	"golang.org/x/sys/unix"
)

// maxSegmentBlocks keeps a segment's index within one block.
const maxSegmentBlocks = 1 << 16

// segmentWriter appends blocks to a new segment file.
type segmentWriter struct {
	file     *os.File
	created  time.Time
	size     int64
	index    []byte
	from, to int64  // the times that its blocks span
	head     []byte // scratch for a block's header and description
}

func createSegment(path string) (*segmentWriter, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	// The lock tells readers that an unfinished last block is not damage.
	_ = unix.Flock(int(f.Fd()), unix.LOCK_EX)
	if _, err := f.Write(segmentHeader()); err != nil {
		return nil, errors.Join(err, f.Close(), os.Remove(path))
	}
	return &segmentWriter{file: f, created: time.Now(), size: segmentHeaderSize, from: math.MaxInt64, to: math.MinInt64}, nil
}

// append writes one block. If it fails, the file ends where it did before.
func (s *segmentWriter) append(h blockHeader, desc, data []byte) error {
	h.descSize, h.dataLen = uint32(len(desc)), uint32(len(data))
	h.bodyCRC = crc32.Update(crc32.ChecksumIEEE(desc), crc32.IEEETable, data)
	s.head = append(append(s.head[:0], make([]byte, blockHeaderSize)...), desc...)
	h.put(s.head, s.size)
	_, err := s.file.WriteAt(s.head, s.size)
	if err == nil {
		_, err = s.file.WriteAt(data, s.size+int64(len(s.head)))
	}
	if err != nil {
		_ = s.file.Truncate(s.size) // if this fails too, readers pass over the stump
		return err
	}
	s.index = append(binary.BigEndian.AppendUint64(s.index, uint64(s.size)), s.head[:blockHeaderSize]...)
	s.size, s.from, s.to = s.size+h.size(), min(s.from, h.from), max(s.to, h.to)
	return nil
}

func (s *segmentWriter) blocks() int { return len(s.index) / indexEntrySize }

// finish writes the index, waits for the disk and closes the file. A segment
// that got no block is removed.
func (s *segmentWriter) finish() error {
	if s.blocks() == 0 {
		return errors.Join(os.Remove(s.file.Name()), s.file.Close())
	}
	err := s.append(blockHeader{kind: kindIndex, from: s.from, to: s.to}, s.index, binary.BigEndian.AppendUint64(nil, uint64(s.size)))
	return errors.Join(err, s.file.Sync(), s.file.Close())
}
