package query

import (
	"cmp"
	"context"
	"hash/maphash"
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
	// key says which entry a record belongs to, if any. It runs on all cores.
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

// keyed is a record with its key.
type keyed struct {
	key    FlowKey
	hash   uint64
	batch  *store.Batch
	record *store.Record
}

// run returns the coverage, and how many passes it took.
func (t *tally[V]) run(ctx context.Context, source scan.Source, scope scan.Scope) (coverage *scan.Coverage, passes int, err error) {
	t.seed = maphash.MakeSeed()
	t.table = newHashTable[V](cmp.Or(t.memory, DefaultMemory))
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
	findKeys := func(p *scan.Part, items *[]keyed) { *items = t.appendKeyed((*items)[:0], p, atStart) }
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

// appendKeyed appends the records of a part whose keys are in a share.
func (t *tally[V]) appendKeyed(items []keyed, p *scan.Part, wanted share) []keyed {
	var switchName string
	var switchID uint16
	for i := range p.Batches {
		b := &p.Batches[i]
		if b.Switch != switchName {
			switchName = b.Switch
			switchID = t.switchID(b.Switch)
		}
		for j := range b.Len() {
			r := b.Record(j)
			key, hasKey := t.key(r, switchID)
			if !hasKey {
				continue
			}
			hash := maphash.Comparable(t.seed, key)
			if wanted.has(hash) {
				items = append(items, keyed{key: key, hash: hash, batch: b, record: r})
			}
		}
	}
	return items
}

// addAll adds each record to its entry. When the table is full, half of the share is left for a later pass.
func (t *tally[V]) addAll(_ *scan.Part, items *[]keyed) error {
	for i := range *items {
		item := &(*items)[i]
		for t.current.has(item.hash) {
			v := t.table.find(&item.key, item.hash)
			if v != nil {
				t.add(v, &item.key, item.batch, item.record)
				break
			}
			low, high := t.current.halves()
			t.current = low
			t.waiting = append(t.waiting, high)
			t.table.keep(low.has)
		}
	}
	return nil
}

func (t *tally[V]) switchID(name string) uint16 {
	t.switchesMu.Lock()
	defer t.switchesMu.Unlock()
	if t.switchIDs[name] == 0 {
		t.switchIDs[name] = uint16(len(t.switchIDs) + 1)
	}
	return t.switchIDs[name]
}
