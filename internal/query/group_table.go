package query

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"unsafe"
)

// sumTable has Sums for each key, which is a fixed number of words. It keeps its rows
// in the order in which they came, in chunks, so that growing copies none and its memory is known.
type sumTable struct {
	width        int
	seed         uint64
	chunks       []sumChunk
	slots        []uint32 // one more than a row's number, or 0
	count, limit int
	preloaded    uint64 // keeps the compiler from dropping the loads of preload
}

type sumChunk struct {
	keys []uint64
	sums *[sumChunkRows]Sums
}

const sumChunkRows = 256

// sumRowBytes is the most memory that a row takes. It has up to four slots, and half as many again while they are doubled.
func sumRowBytes(width int) int64 { return int64(8*width) + int64(unsafe.Sizeof(Sums{})) + 6*4 }

func newSumTable(width int, limit int64) *sumTable {
	return &sumTable{width: width, seed: rand.Uint64(), slots: make([]uint32, sumChunkRows), limit: int(min(limit, math.MaxInt32))}
}

func (t *sumTable) key(row int) []uint64 {
	start := int(uint(row)%sumChunkRows) * t.width
	return t.chunks[uint(row)/sumChunkRows].keys[start : start+t.width]
}

func (t *sumTable) sums(row int) *Sums {
	return &t.chunks[uint(row)/sumChunkRows].sums[uint(row)%sumChunkRows]
}

func hashWords(seed uint64, words []uint64) uint64 {
	const oddFactor = 0x9e3779b97f4a7c15
	for _, word := range words {
		high, low := bits.Mul64(seed^word, oddFactor)
		seed = high ^ low
	}
	return seed * oddFactor
}

// firstSlot returns where the search for a key starts.
func (t *sumTable) firstSlot(key []uint64) int {
	slot, _ := bits.Mul64(hashWords(t.seed, key), uint64(len(t.slots)))
	return int(slot)
}

// row returns the number of a key's row, which it adds if need be. It returns -1 if there is no room.
func (t *sumTable) row(key []uint64) int {
	for slot := t.firstSlot(key); ; slot = (slot + 1) & (len(t.slots) - 1) {
		row := int(t.slots[slot]) - 1
		if row < 0 {
			return t.addRow(key, slot)
		}
		var differs uint64
		for i, word := range t.key(row) {
			differs |= word ^ key[i]
		}
		if differs == 0 {
			return row
		}
	}
}

func (t *sumTable) addRow(key []uint64, slot int) int {
	row := t.count
	if row >= t.limit {
		return -1
	}
	if row == len(t.chunks)*sumChunkRows {
		t.chunks = append(t.chunks, sumChunk{keys: make([]uint64, sumChunkRows*t.width), sums: new([sumChunkRows]Sums)})
	}
	copy(t.key(row), key)
	*t.sums(row) = Sums{}
	t.count++
	t.slots[slot] = uint32(t.count)
	if 2*t.count > len(t.slots) {
		t.slots = make([]uint32, 2*len(t.slots))
		t.fillSlots()
	}
	return row
}

// fillSlots puts every row into slots that are empty.
func (t *sumTable) fillSlots() {
	for row := range t.count {
		slot := t.firstSlot(t.key(row))
		for t.slots[slot] != 0 {
			slot = (slot + 1) & (len(t.slots) - 1)
		}
		t.slots[slot] = uint32(row + 1)
	}
}

// merge adds the rows of another table, and reports whether there was room for all.
func (t *sumTable) merge(other *sumTable) bool {
	for i := range other.count {
		if i%preloadedKeys == 0 {
			t.preload(other, i, min(i+preloadedKeys, other.count))
		}
		row := t.row(other.key(i))
		if row < 0 {
			return false
		}
		t.sums(row).Add(*other.sums(i))
	}
	return true
}

// preload brings the likely rows for some of another table's into the cache. Unlike those of row, its cache misses overlap.
func (t *sumTable) preload(other *sumTable, from, to int) {
	const leastRows = 1 << 12 // a smaller table stays in the cache
	if t.count < leastRows || t.width == 0 {
		return
	}
	var slots [preloadedKeys]uint32
	for i := from; i < to; i++ {
		slots[i-from] = t.slots[t.firstSlot(other.key(i))]
	}
	var sum uint64
	for _, slot := range slots[:to-from] {
		row := int(max(slot, 1) - 1)
		sum += t.key(row)[0] + t.sums(row).Packets
	}
	t.preloaded = sum
}

// keep drops the rows that are not wanted.
func (t *sumTable) keep(wanted func(key []uint64, sums *Sums) bool) {
	kept := 0
	for row := range t.count {
		if wanted(t.key(row), t.sums(row)) {
			copy(t.key(kept), t.key(row))
			*t.sums(kept) = *t.sums(row)
			kept++
		}
	}
	t.count = kept
	clear(t.slots)
	t.fillSlots()
}

// empty drops the rows, and keeps their memory.
func (t *sumTable) empty() {
	if t.count > 0 {
		clear(t.slots)
		t.count = 0
	}
}
