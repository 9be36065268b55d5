// Package filter chooses records by an expression like tcpdump's. Parse turns
// the text into a tree of Nodes, and Compile turns a tree into a Filter.
//
// A filter is tried on a segment's addresses with CannotMatch, on a flow with OnFlow, and on records with Select.
package filter

import (
	"fmt"
	"math"
	"net/netip"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/store"
)

// Filter is a compiled tree. The zero value passes every record. It is safe for concurrent use.
//
// As in BPF, each leaf of the tree becomes a test that names the test to go to
// next. So and, or and not take no time of their own.
type Filter struct {
	tree     Node
	first    *test
	text     string
	warnings []string
}

// test is one leaf. It reads a number or an address, or else it makes a comparison.
type test struct {
	ifTrue, ifFalse *test        // nil passes the record, and reject refuses it
	field           *field.Field // nil for a comparison

	number          func(*store.Record) (uint64, bool)
	mask, low, span uint64 // true if the masked number lies from low through low+span
	carriers        carriers

	address func(*store.Record) netip.Addr
	prefix  netip.Prefix

	comparison *comparison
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
func (f Filter) Narrowed(also Node) Filter {
	narrowed := Compile(both(f.tree, also))
	if f.text != "" {
		narrowed.text = fmt.Sprintf("%s and %v", f.text, also) // and groups from the left
	}
	return narrowed
}

// String returns a text from which Parse makes the same filter.
func (f Filter) String() string {
	if f.text == "" && f.tree != nil {
		return f.tree.String()
	}
	return f.text
}

// PassesAll reports whether the filter tests nothing, and passes every record.
func (f Filter) PassesAll() bool { return f.first == nil }

// Warnings says where the filter's text asks for something that no record has, and yet was taken.
func (f Filter) Warnings() []string { return f.warnings }

// Match reports whether a record passes.
func (f Filter) Match(r *store.Record) bool {
	passes, _ := f.first.run(r)
	return passes
}

// run follows the tests from t on. One that reads bytes which were not recorded is taken as false, and sets guessed.
func (t *test) run(r *store.Record) (passes, guessed bool) {
	for t != nil && t != reject {
		var holds bool
		switch {
		case t.number != nil:
			value, known := t.number(r)
			holds = known && value&t.mask-t.low <= t.span
			if !known && t.carriers.include(r.Proto()) && transportIsUnrecorded(r) {
				guessed = true
			}
		case t.address != nil:
			holds = t.prefix.Contains(t.address(r))
		default:
			var why fault
			holds, why = t.comparison.holds(r)
			if why.aborts() {
				return false, guessed
			}
			guessed = guessed || why&unrecorded != 0
		}
		if holds {
			t = t.ifTrue
		} else {
			t = t.ifFalse
		}
	}
	return t == nil, guessed
}

// Counts is what Select saw of a batch.
type Counts struct {
	// InRange records lie in the time range.
	InRange uint64
	// UnknownVersion is how many of those no filter passes, because they cannot be read.
	UnknownVersion uint64
	// Undecided is how many of them lack bytes on which the filter's answer depends. Each condition on those was taken as false.
	Undecided uint64
}

// Select appends the runs of a batch that pass a filter and lie in a time range: at or after from, and before to.
func Select(runs *[]store.Batch, b *store.Batch, from, to int64, wanted Filter) (counts Counts) {
	reach := int64(store.ClockReach)
	allInRange := to == math.MaxInt64 && from <= b.Clock.Wall-reach
	if allInRange && wanted.PassesAll() && b.Len() > 0 && allKnown(b) {
		*runs = append(*runs, *b)
		return Counts{InRange: uint64(b.Len())}
	}

	start := 0
	for i := range b.Len() {
		r := b.Record(i)
		switch {
		case !allInRange && !inRange(b.Clock.UnixNano(r), from, to):
		case !r.Known():
			counts.InRange++
			counts.UnknownVersion++
		default:
			counts.InRange++
			passes, guessed := wanted.first.run(r)
			if guessed && wanted.tree.outcomes(known{record: r}).verdict() == Maybe {
				counts.Undecided++
			}
			if passes {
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
	return counts
}

func inRange(t, from, to int64) bool { return t >= from && t < to }

func allKnown(b *store.Batch) bool {
	for i := range b.Len() {
		if !b.Record(i).Known() {
			return false
		}
	}
	return true
}
