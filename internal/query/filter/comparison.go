package filter

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

// This file reads comparisons of header bytes, such as tcp[tcpflags] & (tcp-syn|tcp-fin) != 0.

// operand returns a number from a record, if the record has it.
type operand func(*store.Record) (uint32, bool)

var relations = map[string]func(a, b uint32) bool{
	"=": func(a, b uint32) bool { return a == b }, "==": func(a, b uint32) bool { return a == b }, "!=": func(a, b uint32) bool { return a != b },
	"<": func(a, b uint32) bool { return a < b }, "<=": func(a, b uint32) bool { return a <= b },
	">": func(a, b uint32) bool { return a > b }, ">=": func(a, b uint32) bool { return a >= b },
}

var namedNumbers = map[string]uint32{"tcpflags": 13, "icmptype": 0, "icmpcode": 1, "icmp6type": 0, "icmp6code": 1, "icmp-echoreply": 0, "icmp-unreach": 3, "icmp-echo": 8, "icmp-timxceed": 11}

// startsComparison looks for an operand that is followed by a relation outside the brackets that open here.
func (p *parser) startsComparison() bool {
	open := 0
	for p.peekAt(open) == "(" {
		open++
	}
	if p.peekAt(open) != "len" && p.peekAt(open+1) != "[" {
		return false
	}
	for i, depth := 0, 0; p.peekAt(i) != "" && relations[p.peekAt(i)] == nil; i++ {
		if depth += map[string]int{"(": 1, ")": -1}[p.peekAt(i)]; relations[p.peekAt(i+1)] != nil {
			return depth == 0
		}
	}
	return open == 0
}

func (p *parser) comparison() Filter {
	left := p.arithmetic("|")
	holds := value(p, "a comparison such as != 0", func(s string) (func(a, b uint32) bool, bool) { return relations[s], relations[s] != nil })
	right := p.arithmetic("|")
	return func(r *store.Record) bool {
		a, hasA := left(r)
		b, hasB := right(r)
		return hasA && hasB && holds(a, b)
	}
}

// arithmetic reads operands joined by | or by &, which binds more tightly.
func (p *parser) arithmetic(operator string) operand {
	part := p.operand
	if operator == "|" {
		part = func() operand { return p.arithmetic("&") }
	}
	result := part()
	for p.take(operator) != "" {
		left, right := result, part()
		result = func(r *store.Record) (uint32, bool) {
			a, hasA := left(r)
			b, hasB := right(r)
			if operator == "|" {
				return a | b, hasA && hasB
			}
			return a & b, hasA && hasB
		}
	}
	return result
}

func constant(s string) (uint32, bool) {
	if bit, ok := flagBit(s); ok {
		return uint32(bit), true
	}
	if n, ok := namedNumbers[s]; ok {
		return n, true
	}
	n, ok := number(math.MaxUint32)(s)
	return uint32(n), ok
}

func (p *parser) operand() operand {
	defer func() { p.depth-- }()
	if p.depth++; p.depth > maxDepth {
		p.fail("it nests deeper than %d: flatten it", maxDepth)
	}
	switch {
	case p.take("(") != "":
		inner := p.arithmetic("|")
		p.expect(")")
		return inner
	case p.take("len") != "":
		return func(r *store.Record) (uint32, bool) { return uint32(r.FrameLen()), true }
	case p.peekAt(1) == "[":
		return p.headerBytes()
	}
	n := value(p, "a number, or a flag such as tcp-syn", constant)
	return func(*store.Record) (uint32, bool) { return n, true }
}

func (p *parser) headerBytes() operand {
	name := value(p, "a header in a record: use ip, ip6, tcp, udp, icmp or icmp6", func(s string) (string, bool) {
		return s, slices.Contains([]string{"ip", "ip6", "tcp", "udp", "icmp", "icmp6"}, s)
	})
	p.expect("[")
	kept := max(map[string]int{"ip": 20, "ip6": 40, "tcp": 56}[name], 8)
	place := value(p, fmt.Sprintf("a place such as 13 or 2:2 in the %d bytes of %s that a record holds", kept, name), func(s string) ([2]int, bool) {
		offsetText, sizeText, _ := strings.Cut(s, ":")
		offset, ok := constant(offsetText)
		size := map[string]int{"": 1, "1": 1, "2": 2, "4": 4}[sizeText]
		return [2]int{int(offset), int(offset) + size}, ok && size > 0 && uint64(offset)+uint64(size) <= uint64(kept)
	})
	p.expect("]")
	proto, err := ipproto.Parse(name)
	return func(r *store.Record) (n uint32, ok bool) {
		var header []byte
		if err != nil && r.IsIPv6() == (name == "ip6") {
			header = r.IPHeader()
		} else if err == nil && r.Proto() == proto {
			header = r.TransportHeader()
		}
		if place[1] > len(header) {
			return 0, false
		}
		for _, b := range header[place[0]:place[1]] {
			n = n<<8 | uint32(b)
		}
		return n, true
	}
}
