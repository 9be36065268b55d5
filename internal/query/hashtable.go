package query

import (
	"math/bits"
	"unsafe"
)

type entry[V any] struct {
	key   FlowKey
	hash  uint64
	value V
}

const chunkEntries = 1024

// hashTable keeps its entries in order, in chunks, so that growing copies none and its memory is known.
type hashTable[V any] struct {
	chunks       []*[chunkEntries]entry[V]
	slots        []uint32 // one more than an entry's number, or 0
	count, limit int
	preloaded    uint64 // keeps the compiler from dropping the loads of preload
}

// newHashTable returns a table that takes at most so many bytes. Call keep before the first find.
func newHashTable[V any](memory int64) *hashTable[V] {
	// An entry has up to four slots, and half as many again while they are doubled.
	const slotBytes = 6 * 4
	entryBytes := int64(unsafe.Sizeof(entry[V]{})) + slotBytes
	return &hashTable[V]{limit: max(int(memory/entryBytes), 2)}
}

func (h *hashTable[V]) at(i int) *entry[V] { return &h.chunks[i/chunkEntries][i%chunkEntries] }

// slot returns the slot that has a key, or the free one where it belongs.
func (h *hashTable[V]) slot(key *FlowKey, hash uint64) *uint32 {
	for i := hash; ; i++ {
		slot := &h.slots[i&uint64(len(h.slots)-1)]
		if *slot == 0 {
			return slot
		}
		e := h.at(int(*slot - 1))
		if e.hash == hash && e.key == *key {
			return slot
		}
	}
}

// preloadedKeys is the most keys that preload takes.
const preloadedKeys = 64

// preload brings the likely entries of some keys into the cache. Unlike those of find, its cache misses overlap.
func (h *hashTable[V]) preload(hashes []uint64) {
	if h.count == 0 {
		return
	}
	var slots [preloadedKeys]uint32
	for i, hash := range hashes {
		slots[i] = h.slots[hash&uint64(len(h.slots)-1)]
	}
	var sum uint64
	for _, slot := range slots[:len(hashes)] {
		e := h.at(int(max(slot, 1) - 1))
		bytes := unsafe.Slice((*byte)(unsafe.Pointer(e)), unsafe.Sizeof(*e))
		for at := 0; at < len(bytes); at += cacheLine {
			sum += uint64(bytes[at])
		}
	}
	h.preloaded = sum
}

const cacheLine = 64

// find returns a key's value, which it adds if need be. It returns nil if there is no room.
func (h *hashTable[V]) find(key *FlowKey, hash uint64) *V {
	slot := h.slot(key, hash)
	if *slot != 0 {
		return &h.at(int(*slot - 1)).value
	}
	if h.count == h.limit {
		return nil
	}

	if h.count == len(h.chunks)*chunkEntries {
		h.chunks = append(h.chunks, new([chunkEntries]entry[V]))
	}
	e := h.at(h.count)
	*e = entry[V]{key: *key, hash: hash}
	h.count++
	*slot = uint32(h.count)
	if 2*h.count > len(h.slots) {
		h.keep(func(uint64) bool { return true })
	}
	return &e.value
}

// keep drops the entries whose hashes are not wanted, and makes room for twice the rest.
func (h *hashTable[V]) keep(wanted func(hash uint64) bool) {
	size := 2 << bits.Len(uint(max(h.count, chunkEntries)))
	if size > len(h.slots) {
		h.slots = make([]uint32, size)
	}
	clear(h.slots)

	all := h.count
	h.count = 0
	for i := range all {
		e := *h.at(i)
		if !wanted(e.hash) {
			continue
		}
		*h.at(h.count) = e
		h.count++
		*h.slot(&e.key, e.hash) = uint32(h.count)
	}
}
