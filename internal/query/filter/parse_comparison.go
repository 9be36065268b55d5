package filter

import (
	"fmt"
	"math"
	"strings"

	"github.com/ringtap/ringtap/internal/query/field"
)

var namedNumbers = map[string]uint64{
	"tcpflags": 13, "icmptype": 0, "icmpcode": 1, "icmp6type": 0, "icmp6code": 1,
	"icmp-echoreply": 0, "icmp-unreach": 3, "icmp-echo": 8, "icmp-timxceed": 11,
}

// sizes are what may follow the colon in ip[2:2].
var sizes = map[string]int{"": 1, "1": 1, "2": 2, "4": 4}

// startsComparison reports whether a comparison starts at the next word. Brackets that
// open there are the comparison's own only if they close before its relation.
func (p *parser) startsComparison() bool {
	open := 0
	for p.peekAt(open) == "(" {
		open++
	}
	startsOperand := p.peekAt(open) == "len" || p.peekAt(open+1) == "["
	if !startsOperand {
		return false
	}

	depth := 0
	for i := 0; p.peekAt(i) != ""; i++ {
		switch p.peekAt(i) {
		case "(":
			depth++
		case ")":
			depth--
		}
		if relations[p.peekAt(i)] != nil {
			return depth == 0
		}
	}
	return open == 0
}

func (p *parser) comparison() Node {
	left := p.bitwiseOr()
	relation := value(p, "a comparison such as != 0", func(s string) (string, bool) { return s, relations[s] != nil })
	return comparison{left: left, relation: relation, right: p.bitwiseOr()}
}

func (p *parser) bitwiseOr() operand {
	result := p.bitwiseAnd()
	for p.take("|") != "" {
		result = bitwise{left: result, operator: "|", right: p.bitwiseAnd()}
	}
	return result
}

func (p *parser) bitwiseAnd() operand {
	result := p.operand()
	for p.take("&") != "" {
		result = bitwise{left: result, operator: "&", right: p.operand()}
	}
	return result
}

func (p *parser) operand() operand {
	p.descend()
	defer p.ascend()
	switch {
	case p.take("(") != "":
		inner := p.bitwiseOr()
		p.expect(")")
		return inner
	case p.take("len") != "":
		return fieldValue{field.FrameLen}
	case p.peekAt(1) == "[":
		return p.headerBytes()
	}
	return constant(value(p, "a number, or a flag such as tcp-syn", parseConstant))
}

func (p *parser) headerBytes() operand {
	name := value(p, "a header in a record: use ip, ip6, tcp, udp, icmp or icmp6", func(s string) (string, bool) {
		_, known := headers[s]
		return s, known
	})
	p.expect("[")

	kept := headers[name].kept
	expected := fmt.Sprintf("a place such as 13 or 2:2 in the %d bytes of %s that a record holds", kept, name)
	bytes := value(p, expected, func(s string) (headerBytes, bool) {
		offsetText, sizeText, _ := strings.Cut(s, ":")
		offset, hasOffset := parseConstant(offsetText)
		size, hasSize := sizes[sizeText]
		fits := offset+uint64(size) <= uint64(kept)
		return headerBytes{name: name, offset: int(offset), size: size}, hasOffset && hasSize && fits
	})
	p.expect("]")
	return bytes
}

func parseConstant(s string) (uint64, bool) {
	bit, isFlag := parseFlag(s)
	if isFlag {
		return bit, true
	}
	if n, named := namedNumbers[s]; named {
		return n, true
	}
	return upTo(math.MaxUint32)(s)
}
