package filter

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

var keywords = strings.Fields(`host net port portrange src dst ip ip6 tcp udp icmp icmp6
	proto vlan flags len less greater inport outport not`)

// direction says at which ends of a packet a host, net or port must be.
type direction int

const (
	eitherEnd direction = iota
	sourceEnd
	destinationEnd
	bothEnds
)

// join returns the condition for a direction, given those for the two ends.
func (d direction) join(source, destination Node) Node {
	switch d {
	case sourceEnd:
		return source
	case destinationEnd:
		return destination
	case bothEnds:
		return And{Left: source, Right: destination}
	}
	return Or{Left: source, Right: destination}
}

// qualifiers are the words before an address or a port, as in "tcp src port".
type qualifiers struct {
	protocol  Node // nil for any
	direction direction
	kind      string // host, net, port or portrange
}

func (q *qualifiers) takesPorts() bool { return strings.HasPrefix(q.kind, "port") }

// primitive reads a condition that has no "and", "or" or "not" in it.
func (p *parser) primitive() Node {
	protocol := p.protocol()
	undirected := p.undirected()
	if undirected != nil {
		p.last = nil
		return both(protocol, undirected)
	}

	direction, hasDirection := p.direction()
	q := &qualifiers{protocol: protocol, direction: direction, kind: p.take("host", "net", "port", "portrange")}
	switch {
	case q.kind != "":
	case hasDirection:
		q.kind = "net"
	case protocol != nil:
		return protocol
	case p.last != nil && p.nextIsValue(p.last.takesPorts()):
		q = p.last
	case isAddress(p.peek()):
		q.kind = "net"
	case p.peek() == "":
		p.fail("it ends early: add a condition such as port 443")
		return nil
	default:
		known := slices.Concat(keywords, slices.Sorted(maps.Keys(tcpFlags)))
		p.fail("%q is not a word of a filter: %s", p.peek(), conf.Suggest(p.peek(), known))
		return nil
	}

	p.last = q
	if q.takesPorts() {
		return both(q.protocol, p.ports(q))
	}
	return both(q.protocol, p.addresses(q))
}

// protocol reads the name of a protocol, or returns nil.
func (p *parser) protocol() Node {
	if p.take("ip", "ip4", "ipv4") != "" {
		return Equal(field.IPVersion, 4)
	}
	if p.take("ip6", "ipv6") != "" {
		return Equal(field.IPVersion, 6)
	}
	proto, err := ipproto.Parse(p.peek())
	if err != nil || startsWithDigit(p.peek()) {
		return nil
	}
	p.next++

	// Each ICMP belongs to one version of IP.
	isProto := Equal(field.Proto, uint64(proto))
	switch proto {
	case ipproto.ICMP:
		return And{Left: isProto, Right: Equal(field.IPVersion, 4)}
	case ipproto.ICMPv6:
		return And{Left: isProto, Right: Equal(field.IPVersion, 6)}
	}
	return isProto
}

// direction reads "src", "dst", "src and dst" or "src or dst", if one comes next.
func (p *parser) direction() (d direction, given bool) {
	first := p.take("src", "dst")
	if first == "" {
		return eitherEnd, false
	}
	joiner := ""
	if p.peekAt(1) == "src" || p.peekAt(1) == "dst" {
		joiner = p.take("and", "or")
	}
	if joiner != "" {
		p.next++
	}
	switch {
	case joiner == "and":
		return bothEnds, true
	case joiner == "or":
		return eitherEnd, true
	case first == "src":
		return sourceEnd, true
	}
	return destinationEnd, true
}

// nextIsValue reports whether the next word looks like a number, an address or, for a port, a service.
func (p *parser) nextIsValue(forPort bool) bool {
	next := p.peek()
	_, isService := services[next]
	return isService && forPort || startsWithDigit(next) || strings.Contains(next, ":")
}

// undirected reads a primitive that takes no direction, or returns nil.
func (p *parser) undirected() Node {
	_, isFlag := parseFlag(p.peek())
	if isFlag || p.take("flags", "tcpflags") != "" {
		return p.flags()
	}
	const length, switchPort = "a length in bytes", "a port of the switch"
	switch p.take("proto", "vlan", "less", "greater", "inport", "outport") {
	case "proto":
		return Equal(field.Proto, value(p, "a protocol, such as tcp or 6", parseProto))
	case "vlan":
		if !p.nextIsValue(false) {
			return Known(field.VLAN)
		}
		return Equal(field.VLAN, value(p, "a VLAN id from 0 to 4095", upTo(4095)))
	case "less":
		return Between{Field: field.FrameLen, High: value(p, length, upTo(math.MaxInt32))}
	case "greater":
		return Between{Field: field.FrameLen, Low: value(p, length, upTo(math.MaxInt32)), High: math.MaxInt32}
	case "inport":
		return Equal(field.InPort, value(p, switchPort, upTo(math.MaxUint16)))
	case "outport":
		return Equal(field.OutPort, value(p, switchPort, upTo(math.MaxUint16)))
	}
	return nil
}

// flags reads TCP flags with commas between them.
func (p *parser) flags() Node {
	const expected = "a TCP flag: use fin, syn, rst, psh, ack, urg, ece or cwr"
	bits := value(p, expected, parseFlag)
	for p.take(",") != "" {
		bits |= value(p, expected, parseFlag)
	}
	return HasBits{Field: field.TCPFlags, Bits: bits}
}

func (p *parser) ports(q *qualifiers) Node {
	source := value(p, "a port from 0 to 65535, or a range such as 8000-8999", parsePorts)
	destination := source
	source.Field = field.SrcPort
	destination.Field = field.DstPort
	return q.direction.join(source, destination)
}

func (p *parser) addresses(q *qualifiers) Node {
	const expected = "an IP address or prefix, such as 192.0.2.1 or 2001:db8::/32 (names are not looked up)"
	prefix := value(p, expected, func(s string) (netip.Prefix, bool) {
		prefix, ok := parseNet(s)
		shortened := !prefix.IsSingleIP() && !strings.Contains(s, "/") // as in 10.1
		if q.kind == "host" && shortened {
			return prefix, false
		}
		return prefix, ok
	})
	if p.take("mask") != "" {
		prefix = netip.PrefixFrom(prefix.Addr(), value(p, "a mask such as 255.255.255.0", parseMask))
	}
	return q.direction.join(InPrefix{Field: field.Src, Prefix: prefix}, InPrefix{Field: field.Dst, Prefix: prefix})
}
