// Package p4rt is a thin P4Runtime client. Its table entries use names, and a Schema turns those into ids.
package p4rt

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Match is the condition on one field. A decoded one has the kind of its field.
type Match struct {
	kind matchKind
	// Value is the exact value, the value under Mask, or the low end of a range.
	Value Value
	Mask  Value
	High  Value
}

type matchKind uint8

const (
	equal matchKind = iota
	masked
	between
)

// Equal matches one value, in a field of any kind.
func Equal(v Value) Match { return Match{Value: v} }

// Masked matches the bits of v that mask has, in a ternary field.
func Masked(v, mask Value) Match { return Match{kind: masked, Value: v.and(mask), Mask: mask} }

// Between matches low through high, in a range field.
func Between(low, high Value) Match { return Match{kind: between, Value: low, High: high} }

// matchesAnything reports whether every value of a field with width bits matches.
func (m Match) matchesAnything(width int32) bool {
	switch m.kind {
	case masked:
		return m.Mask == zero
	case between:
		return m.Value == zero && m.High == ones(width)
	}
	return false
}

// Entry is a table entry. A field that Match leaves out matches anything.
type Entry struct {
	Table    string
	Match    map[string]Match
	Priority int32
	Action   string
	Params   map[string]Value
}

// Key identifies a decoded entry among all those of a switch.
func (e Entry) Key() string {
	var key strings.Builder
	fmt.Fprintf(&key, "%s %d", e.Table, e.Priority)
	for _, name := range slices.Sorted(maps.Keys(e.Match)) {
		m := e.Match[name]
		fmt.Fprintf(&key, " %s=%x/%x/%x", name, m.Value, m.Mask, m.High)
	}
	return key.String()
}

// SameAction reports whether two decoded entries have the same action and parameters.
func (e Entry) SameAction(other Entry) bool {
	return e.Action == other.Action && maps.Equal(e.Params, other.Params)
}
