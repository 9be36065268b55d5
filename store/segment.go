package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/klauspost/crc32"
	"golang.org/x/sys/unix"
)

// A segment file is a header and then blocks. A finished one ends with an
// index block, whose last eight bytes are its own offset.
const (
	segmentMagic      = "RINGTAPH"
	segmentVersion    = 1
	segmentHeaderSize = 16 // magic, version, CRC-32
	segmentSuffix     = ".rts"

	indexEntrySize = 8 + blockHeaderSize // a block's offset and a copy of its header
)

// blockRef locates a block in its segment.
type blockRef struct {
	offset int64
	blockHeader
}

func segmentHeader() []byte {
	b := binary.BigEndian.AppendUint32([]byte(segmentMagic), segmentVersion)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func segmentPath(dir string, number uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%012d%s", number, segmentSuffix))
}

func segmentNumber(path string) (uint64, bool) {
	stem, ok := strings.CutSuffix(filepath.Base(path), segmentSuffix)
	number, err := strconv.ParseUint(stem, 10, 63)
	return number, ok && err == nil
}

// listSegments returns the segment files in dir, oldest first, and the highest
// number among their names.
func listSegments(dir string) (paths []string, last uint64, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if number, ok := segmentNumber(e.Name()); ok && !e.IsDir() {
			paths, last = append(paths, filepath.Join(dir, e.Name())), max(last, number)
		}
	}
	return paths, last, err
}

// DamageError reports a part of a segment file that cannot be read. The rest
// of the history can.
type DamageError struct {
	Path         string
	Offset, Size int64
	Cause        error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s: skipped %d damaged bytes at offset %d: %v", e.Path, e.Size, e.Offset, e.Cause)
}

// Unwrap returns the cause.
func (e *DamageError) Unwrap() error { return e.Cause }

var (
	errChecksum = errors.New("wrong checksum")
	errCutOff   = errors.New("the file ends in mid-block")
)

// segmentReader reads the part of a segment that existed when it was opened.
type segmentReader struct {
	file   *os.File
	size   int64
	damage func(*DamageError)
}

func openSegment(path string, damage func(*DamageError)) (*segmentReader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s := &segmentReader{file: f, damage: damage}
	if err := s.readHeader(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return s, nil
}

func (s *segmentReader) readHeader() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	if s.size = info.Size(); s.size < segmentHeaderSize {
		if s.size > 0 {
			s.cutOff(0)
		}
		return nil
	}
	b := make([]byte, segmentHeaderSize)
	if _, err := s.file.ReadAt(b, 0); err != nil || string(b[:8]) != segmentMagic || binary.BigEndian.Uint32(b[12:]) != crc32.ChecksumIEEE(b[:12]) {
		s.report(0, segmentHeaderSize, errChecksum)
	} else if version := binary.BigEndian.Uint32(b[8:]); version != segmentVersion {
		return fmt.Errorf("%s has format version %d, which is newer than this program: upgrade ringtap", s.file.Name(), version)
	}
	return nil
}

func (s *segmentReader) report(offset, size int64, cause error) {
	s.damage(&DamageError{Path: s.file.Name(), Offset: offset, Size: size, Cause: cause})
}

// cutOff reports an unfinished last block, unless a writer is still at it.
func (s *segmentReader) cutOff(offset int64) {
	if unix.Flock(int(s.file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil {
		return
	}
	if info, err := s.file.Stat(); err == nil && info.Size() == s.size {
		s.report(offset, s.size-offset, errCutOff)
	}
	_ = unix.Flock(int(s.file.Fd()), unix.LOCK_UN)
}

// blocks lists the segment's blocks: from its index if it has a sound one. It
// may list none if the segment has nothing between two times.
func (s *segmentReader) blocks(from, to int64) []blockRef {
	if refs, ok := s.readIndex(from, to); ok {
		return refs
	}
	var refs []blockRef
	b := make([]byte, blockHeaderSize)
	for offset := int64(segmentHeaderSize); offset < s.size; {
		n, _ := s.file.ReadAt(b, offset)
		h, ok := parseBlockHeader(b[:n], offset)
		switch {
		case offset+blockHeaderSize > s.size || ok && offset+h.size() > s.size:
			s.cutOff(offset)
			return refs
		case ok:
			refs = append(refs, blockRef{offset, h})
			offset += h.size()
		default:
			next := s.findBlock(offset + 1)
			s.report(offset, next-offset, errChecksum)
			offset = next
		}
	}
	return refs
}

// findBlock returns the offset of the next sound block header, or the file's size.
func (s *segmentReader) findBlock(offset int64) int64 {
	const step = 64 << 10
	buf := make([]byte, step+blockHeaderSize)
	for ; offset < s.size; offset += step {
		n, _ := s.file.ReadAt(buf, offset) // an unreadable stretch is passed over
		for at := 0; ; at++ {
			i := bytes.Index(buf[at:n], []byte(blockMagic))
			if i < 0 {
				break
			}
			at += i
			if _, ok := parseBlockHeader(buf[at:n], offset+int64(at)); ok {
				return offset + int64(at)
			}
		}
	}
	return s.size
}

func (s *segmentReader) readIndex(from, to int64) (refs []blockRef, ok bool) {
	b := make([]byte, blockHeaderSize)
	if _, err := s.file.ReadAt(b[:8], s.size-8); err != nil {
		return nil, false
	}
	index := blockRef{offset: int64(binary.BigEndian.Uint64(b))}
	if _, err := s.file.ReadAt(b, index.offset); err != nil {
		return nil, false
	}
	if index.blockHeader, ok = parseBlockHeader(b, index.offset); !ok || index.kind != kindIndex || index.offset+index.size() != s.size {
		return nil, false
	}
	if index.to < from || index.from > to {
		return nil, true
	}
	entries, _, err := s.readBlock(index, new([]byte))
	if err != nil {
		return nil, false
	}
	for ; len(entries) >= indexEntrySize; entries = entries[indexEntrySize:] {
		ref := blockRef{offset: int64(binary.BigEndian.Uint64(entries))}
		if ref.blockHeader, ok = parseBlockHeader(entries[8:], ref.offset); !ok {
			return nil, false
		}
		refs = append(refs, ref)
	}
	return refs, true
}

// readBlock reads a block's body into *buf, which it grows, and checks it.
func (s *segmentReader) readBlock(ref blockRef, buf *[]byte) (desc, data []byte, err error) {
	size := int(ref.descSize + ref.dataLen)
	if cap(*buf) < size {
		*buf = make([]byte, size+size/8)
	}
	body := (*buf)[:size]
	if _, err := s.file.ReadAt(body, ref.offset+blockHeaderSize); errors.Is(err, io.EOF) {
		return nil, nil, errCutOff
	} else if err != nil {
		return nil, nil, err
	}
	if crc32.ChecksumIEEE(body) != ref.bodyCRC {
		return nil, nil, errChecksum
	}
	return body[:ref.descSize], body[ref.descSize:], nil
}
