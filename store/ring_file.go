package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/crc32"
	"golang.org/x/sys/unix"
)

// A ring file is a header page and then the slots. The header lies in the
// first sector, which a disk writes whole.
const (
	ringMagic      = "RINGTAPR"
	ringVersion    = 1
	ringHeaderPage = 4096
)

// ringHeader is stored big-endian, and followed by its CRC-32.
type ringHeader struct {
	Magic    [8]byte
	Version  uint32
	Epoch    uint32
	Slots    uint64
	Position uint64
	Clock    Clock
	NameLen  uint8
	Name     [MaxSwitchName]byte
}

func (r *Ring) createFile(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("cannot create the ring file: %w", err)
	}
	r.file = f
	size := ringHeaderPage + int64(r.slots)*RecordSize
	// Space is reserved now: a full disk under a mapping would kill the process.
	if size, err = reserve(f, size); err == nil && !r.staged {
		err = r.mapFile(size, unix.PROT_READ|unix.PROT_WRITE)
	}
	if err == nil {
		err = r.writeHeader(0, Clock{})
	}
	if err != nil {
		_ = os.Remove(path)
		return fmt.Errorf("cannot make a ring file of %d bytes at %s: %w; use a smaller ring or another directory", size, path, err)
	}
	return nil
}

func (r *Ring) mapFile(size int64, prot int) (err error) {
	if r.mapping, err = unix.Mmap(int(r.file.Fd()), 0, int(size), prot, unix.MAP_SHARED); err == nil {
		r.data = r.mapping[ringHeaderPage:][:r.slots*RecordSize]
	}
	return err
}

func (r *Ring) writeHeader(position uint64, clock Clock) error {
	h := ringHeader{Version: ringVersion, Epoch: r.epoch, Slots: r.slots, Position: position, Clock: clock}
	copy(h.Magic[:], ringMagic)
	h.NameLen = uint8(copy(h.Name[:], r.name))
	b, err := binary.Append(nil, binary.BigEndian, &h)
	if err != nil {
		return err
	}
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	if !r.staged {
		copy(r.mapping, b) // hugetlbfs has no write call
		return nil
	}
	_, err = r.file.WriteAt(b, 0)
	return err
}

// Sync brings a disk buffer's file up to date with its Reader, and waits for
// the disk. It may run beside the reader and the writer. It does nothing for a
// memory buffer, or when no record has been read since the last Sync.
func (r *Ring) Sync() error {
	r.syncMu.Lock()
	defer r.syncMu.Unlock()
	position, clock := r.noted()
	if r.file == nil || r.readOnly || position == r.synced {
		return nil
	}
	err := r.stage(position)
	if err == nil {
		err = r.writeHeader(position, clock)
	}
	if err == nil {
		err = r.file.Sync()
	}
	if err != nil {
		return fmt.Errorf("cannot sync ring file %s: %w", r.file.Name(), err)
	}
	r.synced = position
	return nil
}

// stage copies the slots read since the last Sync to the file.
func (r *Ring) stage(position uint64) error {
	if !r.staged {
		return nil
	}
	for n := position - min(position-r.synced, r.slots); n < position; {
		count := min(position-n, r.slots-n&r.mask)
		if _, err := r.file.WriteAt(r.from(n)[:count*RecordSize], int64(ringHeaderPage+(n&r.mask)*RecordSize)); err != nil {
			return err
		}
		n += count
	}
	return nil
}

// OpenRing opens a disk buffer read-only, for NewReader. It may be one that a
// collector is still filling, or one that a crash left behind.
func OpenRing(path string) (*Ring, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Ring{file: f, readOnly: true}
	if err := r.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("ring file %s: %w", path, err), r.release())
	}
	return r, nil
}

func (r *Ring) load() error {
	var h ringHeader
	size := binary.Size(&h)
	b := make([]byte, size+4)
	if _, err := r.file.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := binary.Decode(b, binary.BigEndian, &h); err != nil || !bytes.HasPrefix(b, []byte(ringMagic)) {
		return errors.New("not a ringtap ring")
	}
	if h.Version != ringVersion {
		return fmt.Errorf("format version %d is newer than this program: upgrade ringtap", h.Version)
	}
	bytesInRing := int64(min(h.Slots, MaxRingSize)) * RecordSize
	if want, _ := RingSize(bytesInRing); want == 0 || want != bytesInRing || !validEpoch(h.Epoch) || h.Position >= 1<<63 ||
		binary.BigEndian.Uint32(b[size:]) != crc32.ChecksumIEEE(b[:size]) {
		return errors.New("its header is damaged")
	}
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < ringHeaderPage+bytesInRing {
		return fmt.Errorf("it has %d bytes of %d: copy it again, whole", info.Size(), ringHeaderPage+bytesInRing)
	}
	r.name, r.epoch, r.slots, r.mask = string(h.Name[:h.NameLen]), h.Epoch, h.Slots, h.Slots-1
	r.position, r.clock = h.Position, h.Clock
	return r.mapFile(info.Size(), unix.PROT_READ)
}

// writeZeros reserves disk space where the file system has no call for it.
func writeZeros(f *os.File, size int64) error {
	zeros := make([]byte, 1<<20)
	for at := int64(0); at < size; at += int64(len(zeros)) {
		if _, err := f.WriteAt(zeros[:min(int64(len(zeros)), size-at)], at); err != nil {
			return err
		}
	}
	return nil
}
