// Package filter chooses records by an expression like tcpdump's. Parse turns
// the text into a tree of Nodes, and Compile turns a tree into a Filter.
package filter

import (
	"math"
	"net/netip"

	"github.com/ringtap/ringtap/store"
)

// Filter is a compiled tree. The zero value passes every record. It is safe for concurrent use.
//
// As in BPF, each leaf of the tree becomes a test that names the test to go to
// next. So and, or and not take no time of their own.
type Filter struct {
	tree  Node
	first *test
}

// test is one leaf. It reads a number or an address, or else it calls holds.
type test struct {
	ifTrue, ifFalse *test // nil passes the record, and reject refuses it

	number          func(*store.Record) (uint64, bool)
	mask, low, span uint64 // true if the masked number lies from low through low+span

	address func(*store.Record) netip.Addr
	prefix  netip.Prefix

	holds func(*store.Record) bool
}

var reject = new(test)

// Compile returns the filter of a tree. A nil tree passes every record.
func Compile(tree Node) Filter {
	if tree == nil {
		return Filter{}
	}
	return Filter{tree: tree, first: tree.compile(nil, reject)}
}

// Narrowed returns a filter that passes the records of f for which also is true.
func (f Filter) Narrowed(also Node) Filter { return Compile(both(f.tree, also)) }

// Match reports whether a record passes.
func (f Filter) Match(r *store.Record) bool {
	t := f.first
	for t != nil && t != reject {
		var holds bool
		switch {
		case t.number != nil:
			value, known := t.number(r)
			holds = known && value&t.mask-t.low <= t.span
		case t.address != nil:
			holds = t.prefix.Contains(t.address(r))
		default:
			holds = t.holds(r)
		}
		if holds {
			t = t.ifTrue
		} else {
			t = t.ifFalse
		}
	}
	return t == nil
}

// Select appends the runs of a batch that pass a filter and lie in a time range:
// at or after from, and before to. It returns how many records lie in the range, and
// how many of those have an unknown version, which no filter passes.
func Select(runs *[]store.Batch, b *store.Batch, from, to int64, wanted Filter) (inRange, unknownVersion uint64) {
	reach := int64(store.ClockReach)
	allInRange := to == math.MaxInt64 && from <= b.Clock.Wall-reach
	passesAll := wanted.first == nil
	if allInRange && passesAll && b.Len() > 0 && allKnown(b) {
		*runs = append(*runs, *b)
		return uint64(b.Len()), 0
	}

	start := 0
	for i := range b.Len() {
		r := b.Record(i)
		t := b.Clock.UnixNano(r)
		if t >= from && t < to {
			inRange++
			if !r.Known() {
				unknownVersion++
			} else if passesAll || wanted.Match(r) {
				continue
			}
		}
		if start < i {
			*runs = append(*runs, b.Slice(start, i))
		}
		start = i + 1
	}
	if start < b.Len() {
		*runs = append(*runs, b.Slice(start, b.Len()))
	}
	return inRange, unknownVersion
}

func allKnown(b *store.Batch) bool {
	for i := range b.Len() {
		if !b.Record(i).Known() {
			return false
		}
	}
	return true
}
