package store

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file bounds the memory between the readers and the disk. A block gives its room back as
// soon as it is encoded, so a slow disk is met with many more records than the rooms could hold.

const (
	// blockRecords is how many records the writer puts in a block, so that a busy port's flows repeat within one.
	blockRecords = 1 << 15

	roomMemory    = 128 << 20 // for blocks that are being gathered, or wait for an encoder
	encodedMemory = 64 << 20  // for those that wait for the disk
	queueBlocks   = 256       // the most blocks of both kinds

	// The memory of so many encoded blocks is kept for the next, if it is no more than spareSize each.
	spareBlocks = 8
	spareSize   = 2 << 20
)

// blockMemory hands out rooms, encoders and encoded blocks. It is safe for concurrent use.
type blockMemory struct {
	roomRecords, maxRooms int

	mu          sync.Mutex
	freed       sync.Cond
	blocks      int // from takeRoom to free
	rooms       int // in use
	encodedSize int

	spareRooms    spares[blockRoom]
	spareEncoders spares[blockEncoder]
	spareEncoded  spares[encodedBlock]
}

// spares hands out the one that was used last, which is the likeliest to be in a cache.
type spares[T any] []*T

func (s *spares[T]) take() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	taken := (*s)[last]
	(*s)[last] = nil
	*s = (*s)[:last]
	return taken
}

// init chooses the size of a block, so that even records that do not compress fit a segment.
func (m *blockMemory) init(opts HistoryOptions, encoders int, segmentSize int64) {
	m.freed.L = &m.mu
	m.roomRecords = int(min(blockRecords, segmentSize/2/RecordSize))
	if opts.Raw {
		m.roomRecords = plainRecords
	}
	m.maxRooms = roomMemory / (m.roomRecords*RecordSize + blockRuns*int(unsafe.Sizeof(Batch{})))
	if opts.Wait && !opts.Raw {
		// Callers that wait gain nothing by running far ahead, and their records would leave the CPU's cache.
		m.maxRooms = min(m.maxRooms, encoders+1)
	}
}

// takeRoom returns the room for a new block. If there is none, it waits for one or returns nil.
func (m *blockMemory) takeRoom(wait bool) *blockRoom {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.rooms == m.maxRooms || m.blocks == queueBlocks {
		if !wait {
			return nil
		}
		m.freed.Wait()
	}
	m.rooms++
	m.blocks++
	room := m.spareRooms.take()
	if room.records == nil {
		room.allocate(m.roomRecords)
	}
	return room
}

// allocate keeps the records out of Go's heap if it can. There they would let as much garbage again pile up.
func (r *blockRoom) allocate(records int) {
	r.batches = make([]Batch, blockRuns)
	var err error
	r.records, err = unix.Mmap(-1, 0, records*RecordSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		r.records = make([]byte, records*RecordSize)
		return
	}
	r.mapped = true
	adviseHugePages(r.records)
}

// release gives back all memory. No block may be in use.
func (m *blockMemory) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, room := range m.spareRooms {
		if room.mapped {
			_ = unix.Munmap(room.records) // fails only for memory that is not mapped
		}
	}
	m.spareRooms = nil
	m.spareEncoders = nil
	m.spareEncoded = nil
}

// awaitDisk waits until there is memory for another encoded block.
func (m *blockMemory) awaitDisk() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.encodedSize >= encodedMemory {
		m.freed.Wait()
	}
}

// encodersLag reports whether blocks pile up before the encoders, while the disk could take more.
func (m *blockMemory) encodersLag() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rooms > m.maxRooms/3 && m.encodedSize < encodedMemory/2
}

// Lags reports whether records pile up before the encoders. If that goes on, some will be unstored.
func (w *HistoryWriter) Lags() bool {
	const laggingShare = 5 // of the rooms
	w.memory.mu.Lock()
	defer w.memory.mu.Unlock()
	return w.memory.rooms > max(w.memory.maxRooms/laggingShare, encoderCount(w.opts)+1)
}

func (m *blockMemory) takeEncoded() *encodedBlock {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.spareEncoded.take()
}

func (m *blockMemory) takeEncoder() *blockEncoder {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.spareEncoders.take()
}

// hold counts a block that has been encoded, until it is freed.
func (m *blockMemory) hold(b *encodedBlock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.encodedSize += b.size()
}

// freeEncoder takes back an encoder, and the room whose records it has encoded.
func (m *blockMemory) freeEncoder(e *blockEncoder, room *blockRoom) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spareEncoders = append(m.spareEncoders, e)
	m.freeRoom(room)
	m.freed.Broadcast()
}

// free takes back a block that has been written.
func (m *blockMemory) free(b *encodedBlock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.room != nil {
		m.freeRoom(b.room)
		b.room = nil
		b.records = nil
	}
	m.blocks--
	m.encodedSize -= b.size()
	if len(m.spareEncoded) < spareBlocks && b.size() <= spareSize {
		m.spareEncoded = append(m.spareEncoded, b)
	}
	m.freed.Broadcast()
}

// freeRoom is called with mu held.
func (m *blockMemory) freeRoom(room *blockRoom) {
	m.rooms--
	m.spareRooms = append(m.spareRooms, room)
}
