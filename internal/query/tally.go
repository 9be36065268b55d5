package query

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// DefaultMemory is what a table of flows or connections may take.
const DefaultMemory = 1 << 30

// tally keeps a V for each key in a scope, within a cap on memory. When the keys
// do not fit, it drops half of them by their hash and reads the source again for
// those. So the answer is the same at any cap, and only takes longer.
type tally[V any] struct {
	memory int64
	// key says which entry a record belongs to, if any. It runs on all cores, and may read only what a store.Flow's Key has.
	key func(r *store.Record, switchID uint16) (FlowKey, bool)
	// add gives an entry its records in order. Before the first, the entry is zero.
	add func(v *V, k *FlowKey, b *store.Batch, r *store.Record)
	// done gets each entry once, in the order of first records within a pass.
	done func(*V) error

	seed    maphash.Seed
	table   *hashTable[V]
	current share   // the keys of this pass
	waiting []share // the keys of later passes

	switchesMu sync.Mutex
	switchIDs  map[string]uint16
}

// share is the keys whose hashes start with some bits. The zero value is all keys.
type share struct {
	prefix uint64
	bits   int
}

func (s share) has(hash uint64) bool { return (hash^s.prefix)>>(64-s.bits) == 0 }

func (s share) halves() (low, high share) {
	bits := s.bits + 1
	return share{prefix: s.prefix, bits: bits}, share{prefix: s.prefix | 1<<(64-bits), bits: bits}
}

// partKeys is the keys of a part's records.
type partKeys[V any] struct {
	// keys may have a key more than once. Its first element stands for the records that are left out.
	keys []keyed[V]
	// places has each record's place in keys, and flowPlaces that of each flow's number, or unplaced.
	places, flowPlaces []int32
}

const unplaced = -1

type keyed[V any] struct {
	key  FlowKey
	hash uint64
	// value is the key's entry, or nil if the key is not in this pass.
	value *V
}

// run returns the coverage, and how many passes it took.
func (t *tally[V]) run(ctx context.Context, source scan.Source, scope scan.Scope) (coverage *scan.Coverage, passes int, err error) {
	t.seed = maphash.MakeSeed()
	t.table = newHashTable[V](t.memory)
	t.switchIDs = map[string]uint16{}

	coverage, err = t.pass(ctx, source, scope)
	var removedMeanwhile uint64
	for passes = 1; err == nil && len(t.waiting) > 0; passes++ {
		last := len(t.waiting) - 1
		t.current = t.waiting[last]
		t.waiting = t.waiting[:last]
		var again *scan.Coverage
		again, err = t.pass(ctx, source.Again(coverage), scope)
		removedMeanwhile = max(removedMeanwhile, coverage.Records-min(coverage.Records, again.Records))
	}
	coverage.RemoveMeanwhile(removedMeanwhile)
	return coverage, passes, err
}

// pass reads the source for the current share of the keys, and hands on their entries.
func (t *tally[V]) pass(ctx context.Context, source scan.Source, scope scan.Scope) (*scan.Coverage, error) {
	t.table.keep(func(uint64) bool { return false })
	atStart := t.current // the other cores must not see it change
	findKeys := func(p *scan.Part, part *partKeys[V]) { t.findKeys(p, part, atStart) }
	coverage, err := scan.Parts(ctx, source, scope, findKeys, t.addAll)
	if err != nil {
		return coverage, err
	}

	for i := range t.table.count {
		if err := t.done(&t.table.at(i).value); err != nil {
			return coverage, err
		}
	}
	return coverage, nil
}

// findKeys finds the keys of a part's records, and leaves out those that are not in a share.
func (t *tally[V]) findKeys(p *scan.Part, part *partKeys[V], wanted share) {
	part.keys = append(part.keys[:0], keyed[V]{})
	part.places = part.places[:0]
	part.flowPlaces = part.flowPlaces[:0]
	var switchName string
	var switchID uint16
	for i := range p.Batches {
		b := &p.Batches[i]
		if b.Switch != switchName {
			switchName = b.Switch
			switchID = t.switchID(b.Switch)
		}
		flows := p.FlowNumbers(b)
		if flows == nil {
			for j := range b.Len() {
				part.places = append(part.places, t.place(part, b.Record(j), switchID, wanted))
			}
		}
		for j, flow := range flows {
			for int(flow) >= len(part.flowPlaces) {
				part.flowPlaces = append(part.flowPlaces, unplaced)
			}
			if part.flowPlaces[flow] == unplaced {
				part.flowPlaces[flow] = t.place(part, b.Record(j), switchID, wanted)
			}
			part.places = append(part.places, part.flowPlaces[flow])
		}
	}
}

// place adds a record's key to a part and returns its place, or 0 if the record is left out.
func (t *tally[V]) place(part *partKeys[V], r *store.Record, switchID uint16, wanted share) int32 {
	key, hasKey := t.key(r, switchID)
	if !hasKey {
		return 0
	}
	hash := maphash.Comparable(t.seed, key)
	if !wanted.has(hash) {
		return 0
	}
	part.keys = append(part.keys, keyed[V]{key: key, hash: hash})
	return int32(len(part.keys) - 1)
}

// addAll adds each record to its entry. When the table is full, half of the share is left for a later pass.
func (t *tally[V]) addAll(p *scan.Part, part *partKeys[V]) error {
	for !t.findEntries(part.keys[1:]) {
		low, high := t.current.halves()
		t.current = low
		t.waiting = append(t.waiting, high)
		t.table.keep(low.has)
	}

	places := part.places
	for i := range p.Batches {
		b := &p.Batches[i]
		for j, place := range places[:b.Len()] {
			k := &part.keys[place]
			if k.value != nil {
				t.add(k.value, &k.key, b, b.Record(j))
			}
		}
		places = places[b.Len():]
	}
	return nil
}

// findEntries gives each key of the current share its entry, and reports whether there was room for all.
func (t *tally[V]) findEntries(keys []keyed[V]) bool {
	var hashes [preloadedKeys]uint64
	for some := range slices.Chunk(keys, preloadedKeys) {
		for i := range some {
			hashes[i] = some[i].hash
		}
		t.table.preload(hashes[:len(some)])
		for i := range some {
			k := &some[i]
			k.value = nil
			if !t.current.has(k.hash) {
				continue
			}
			k.value = t.table.find(&k.key, k.hash)
			if k.value == nil {
				return false
			}
		}
	}
	return true
}

func (t *tally[V]) switchID(name string) uint16 {
	t.switchesMu.Lock()
	defer t.switchesMu.Unlock()
	if t.switchIDs[name] == 0 {
		t.switchIDs[name] = uint16(len(t.switchIDs) + 1)
	}
	return t.switchIDs[name]
}
