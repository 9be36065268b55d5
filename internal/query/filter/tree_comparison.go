package filter

import (
	"fmt"
	"strconv"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

// This file has the nodes of a comparison such as tcp[tcpflags] & (tcp-syn|tcp-fin) != 0.

var relations = map[string]func(a, b uint64) bool{
	"=":  func(a, b uint64) bool { return a == b },
	"==": func(a, b uint64) bool { return a == b },
	"!=": func(a, b uint64) bool { return a != b },
	"<":  func(a, b uint64) bool { return a < b },
	"<=": func(a, b uint64) bool { return a <= b },
	">":  func(a, b uint64) bool { return a > b },
	">=": func(a, b uint64) bool { return a >= b },
}

// comparison is true if a record has both operands, and they stand in a relation.
type comparison struct {
	left, right operand
	relation    string
}

func (n comparison) String() string { return fmt.Sprintf("%v %s %v", n.left, n.relation, n.right) }

func (n comparison) compile(ifTrue, ifFalse *test) *test {
	left, right := n.left.getter(), n.right.getter()
	related := relations[n.relation]
	holds := func(r *store.Record) bool {
		a, hasA := left(r)
		b, hasB := right(r)
		return hasA && hasB && related(a, b)
	}
	return &test{ifTrue: ifTrue, ifFalse: ifFalse, holds: holds}
}

// getter returns a number from a record, if the record has it.
type getter = func(*store.Record) (uint64, bool)

// operand is a side of a comparison, or a part of one.
type operand interface {
	fmt.Stringer
	getter() getter
}

type constant uint64

func (c constant) String() string { return strconv.FormatUint(uint64(c), 10) }

func (c constant) getter() getter {
	return func(*store.Record) (uint64, bool) { return uint64(c), true }
}

type fieldValue struct{ field *field.Field }

func (v fieldValue) String() string { return v.field.Name }
func (v fieldValue) getter() getter { return v.field.Number }

// bitwise joins two operands with & or |.
type bitwise struct {
	left, right operand
	operator    string
}

func (o bitwise) String() string { return fmt.Sprintf("(%v %s %v)", o.left, o.operator, o.right) }

func (o bitwise) getter() getter {
	left, right := o.left.getter(), o.right.getter()
	isOr := o.operator == "|"
	return func(r *store.Record) (uint64, bool) {
		a, hasA := left(r)
		b, hasB := right(r)
		if isOr {
			return a | b, hasA && hasB
		}
		return a & b, hasA && hasB
	}
}

// header is a header of which a record holds the first bytes.
type header struct {
	kept      int   // the most bytes that a record holds
	ipVersion int   // for an IP header
	proto     uint8 // for a transport header
}

var headers = map[string]header{
	"ip":    {kept: 20, ipVersion: 4},
	"ip6":   {kept: 40, ipVersion: 6},
	"tcp":   {kept: 56, proto: ipproto.TCP},
	"udp":   {kept: 8, proto: ipproto.UDP},
	"icmp":  {kept: 8, proto: ipproto.ICMP},
	"icmp6": {kept: 8, proto: ipproto.ICMPv6},
}

// headerBytes is a big-endian number in a header.
type headerBytes struct {
	name         string // a key of headers
	offset, size int
}

func (o headerBytes) String() string { return fmt.Sprintf("%s[%d:%d]", o.name, o.offset, o.size) }

func (o headerBytes) getter() getter {
	h := headers[o.name]
	isIP := h.ipVersion != 0
	return func(r *store.Record) (uint64, bool) {
		var bytes []byte
		switch {
		case isIP && r.IsIPv6() == (h.ipVersion == 6):
			bytes = r.IPHeader()
		case !isIP && r.Proto() == h.proto:
			bytes = r.TransportHeader()
		}
		if o.offset+o.size > len(bytes) {
			return 0, false
		}
		var n uint64
		for _, b := range bytes[o.offset:][:o.size] {
			n = n<<8 | uint64(b)
		}
		return n, true
	}
}
