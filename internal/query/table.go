package query

import (
	"context"
	"hash/maphash"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/ringtap/ringtap/store"
)

// DefaultMemory is what a table of flows or connections may take.
const DefaultMemory = 1 << 30

// tally keeps a V for each key in a source, within a cap on memory. When the keys
// do not fit, it drops half of them by their hash and reads the source again for
// those. So the answer is the same at any cap, and only takes longer.
type tally[V any] struct {
	source Source
	memory int64
	// key says which entry a record belongs to, if any. It runs on all cores.
	key func(r *store.Record, switchID uint16) (FlowKey, bool)
	// add gives an entry its records in order. Before the first, the entry is zero.
	add func(v *V, k *FlowKey, b *store.Batch, r *store.Record)
	// done gets each entry once, in the order of first records within a pass.
	done func(*V) error

	seed maphash.Seed

	namesMu sync.Mutex
	names   map[string]uint16
}

// share is the keys whose hashes start with some bits.
type share struct {
	prefix uint64
	bits   int
}

func (s share) has(hash uint64) bool { return (hash^s.prefix)>>(64-s.bits) == 0 }

type keyed struct {
	key    FlowKey
	hash   uint64
	batch  *store.Batch
	record *store.Record
}

// run returns the coverage, and how many passes it took.
func (t *tally[V]) run(ctx context.Context) (coverage *Coverage, passes int, err error) {
	t.seed = maphash.MakeSeed()
	// An entry has up to four slots, and half as many again while they are doubled.
	table := &hashTable[V]{limit: max(int(t.memory/int64(unsafe.Sizeof(entry[V]{})+24)), 2)}
	for todo := []share{{}}; len(todo) > 0; passes++ {
		mine := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		table.keep(func(uint64) bool { return false })
		c, err := Scan(ctx, t.source, t.keys(mine), func(_ *Part, items *[]keyed) error {
			for i := range *items {
				item := &(*items)[i]
				for mine.has(item.hash) {
					if v := table.find(item); v != nil {
						t.add(v, &item.key, item.batch, item.record)
						break
					}
					mine.bits++
					todo = append(todo, share{mine.prefix | 1<<(64-mine.bits), mine.bits})
					table.keep(mine.has)
				}
			}
			return nil
		})
		if passes == 0 { // later passes see the same blocks, and repeat no warning
			coverage, t.source.Until, t.source.Warn = c, c.End, nil
		}
		for i := 0; i < table.count && err == nil; i++ {
			err = t.done(&table.at(i).value)
		}
		if err != nil {
			return coverage, passes, err
		}
	}
	return coverage, passes, nil
}

func (t *tally[V]) keys(mine share) func(*Part, *[]keyed) {
	return func(p *Part, items *[]keyed) {
		*items = (*items)[:0]
		name, id := "", uint16(0)
		for i := range p.Batches {
			b := &p.Batches[i]
			if b.Switch != name {
				name, id = b.Switch, t.switchID(b.Switch)
			}
			for j := range b.Len() {
				if key, ok := t.key(b.Record(j), id); ok {
					if hash := maphash.Comparable(t.seed, key); mine.has(hash) {
						*items = append(*items, keyed{key, hash, b, b.Record(j)})
					}
				}
			}
		}
	}
}

func (t *tally[V]) switchID(name string) uint16 {
	t.namesMu.Lock()
	defer t.namesMu.Unlock()
	if t.names == nil {
		t.names = map[string]uint16{}
	}
	if t.names[name] == 0 {
		t.names[name] = uint16(len(t.names) + 1)
	}
	return t.names[name]
}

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
}

func (h *hashTable[V]) at(i int) *entry[V] { return &h.chunks[i/chunkEntries][i%chunkEntries] }

// slot returns the slot that has a key, or the free one where it belongs.
func (h *hashTable[V]) slot(key *FlowKey, hash uint64) *uint32 {
	for i := hash; ; i++ {
		slot := &h.slots[i&uint64(len(h.slots)-1)]
		if *slot == 0 {
			return slot
		}
		if e := h.at(int(*slot - 1)); e.hash == hash && e.key == *key {
			return slot
		}
	}
}

// find returns an item's entry, which it adds if need be. It returns nil if there is no room.
func (h *hashTable[V]) find(item *keyed) *V {
	slot := h.slot(&item.key, item.hash)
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
	*e = entry[V]{key: item.key, hash: item.hash}
	h.count++
	if *slot = uint32(h.count); 2*h.count > len(h.slots) {
		h.keep(func(uint64) bool { return true })
	}
	return &e.value
}

// keep drops the entries whose hashes are not wanted, and makes room for twice the rest.
func (h *hashTable[V]) keep(wanted func(hash uint64) bool) {
	if size := 2 << bits.Len(uint(max(h.count, chunkEntries))); size > len(h.slots) {
		h.slots = make([]uint32, size)
	}
	clear(h.slots)
	all := h.count
	h.count = 0
	for i := range all {
		if e := *h.at(i); wanted(e.hash) {
			*h.at(h.count) = e
			h.count++
			*h.slot(&e.key, e.hash) = uint32(h.count)
		}
	}
}
