// Package p4rt is a thin P4Runtime client, and table entries written by name.
package p4rt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
)

// Value is an unsigned number of any width: big-endian, with no leading zeros.
type Value string

// Bytes returns the value of big-endian bytes.
func Bytes(b []byte) Value { return Value(bytes.TrimLeft(b, "\x00")) }

// Uint returns the value of n.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int](n T) Value {
	return Bytes(binary.BigEndian.AppendUint64(nil, uint64(n)))
}

// Bool returns 1 or 0.
func Bool(b bool) Value {
	if b {
		return Uint(1)
	}
	return ""
}

// Addr returns the value of an address. One of IPv4 has 32 bits.
func Addr(a netip.Addr) Value { return Bytes(a.AsSlice()) }

// Padded returns the value's low size bytes.
func (v Value) Padded(size int) []byte {
	b := make([]byte, size)
	copy(b[max(size-len(v), 0):], v[max(len(v)-size, 0):])
	return b
}

// Uint returns the value's low 64 bits.
func (v Value) Uint() uint64 { return binary.BigEndian.Uint64(v.Padded(8)) }

// Addr returns the value as an address of size bytes, 4 or 16.
func (v Value) Addr(size int) netip.Addr {
	addr, _ := netip.AddrFromSlice(v.Padded(size))
	return addr
}

func (v Value) bitLen() int {
	if v == "" {
		return 0
	}
	return 8*(len(v)-1) + bits.Len8(v[0])
}

func (v Value) less(w Value) bool { return len(v) < len(w) || len(v) == len(w) && v < w }

func (v Value) and(mask Value) Value {
	b := v.Padded(len(mask))
	for i := range b {
		b[i] &= mask[i]
	}
	return Bytes(b)
}

// wire returns the canonical byte string, in which zero has one byte.
func (v Value) wire() []byte { return v.Padded(max(len(v), 1)) }

func ones(width int32) Value {
	b := bytes.Repeat([]byte{0xff}, int(width+7)/8)
	if len(b) > 0 {
		b[0] >>= -width & 7
	}
	return Value(b)
}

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

// SameAction reports whether two decoded entries do the same.
func (e Entry) SameAction(other Entry) bool {
	return e.Action == other.Action && maps.Equal(e.Params, other.Params)
}
