package filter

import (
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

var (
	tcpFlags = map[string]uint16{"fin": 1, "syn": 2, "rst": 4, "push": 8, "psh": 8, "ack": 16, "urg": 32, "ece": 64, "cwr": 128}
	services = map[string]uint16{
		"ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53, "dns": 53, "http": 80, "ntp": 123, "snmp": 161, "bgp": 179, "https": 443, "nfs": 2049, "roce": 4791,
	}
	keywords = strings.Fields("host net port portrange src dst ip ip6 tcp udp icmp icmp6 proto vlan flags len less greater inport outport not")
)

// qualifiers are what comes before a host, net or port.
type qualifiers struct {
	protocol  Filter // nil for any
	direction string // src, dst, "src and dst", or empty for either
	kind      string
}

func isProtocol(proto uint8) Filter { return func(r *store.Record) bool { return r.Proto() == proto } }

// protocol passes the name of a protocol, or returns nil.
func (p *parser) protocol() Filter {
	if word := p.take("ip", "ip4", "ipv4", "ip6", "ipv6"); word != "" {
		six := strings.HasSuffix(word, "6")
		return func(r *store.Record) bool { return r.IsIPv6() == six }
	}
	if proto, err := ipproto.Parse(p.peek()); err == nil && p.peek()[0] > '9' {
		if p.next++; proto == ipproto.ICMP || proto == ipproto.ICMPv6 { // each belongs to one version of IP
			return func(r *store.Record) bool { return r.Proto() == proto && r.IsIPv6() == (proto == ipproto.ICMPv6) }
		}
		return isProtocol(proto)
	}
	return nil
}

func number(most uint64) func(string) (uint64, bool) {
	return func(s string) (uint64, bool) { n, err := conf.ParseUint(s, 0, most); return n, err == nil }
}

func flagBit(s string) (uint16, bool) {
	bit, ok := tcpFlags[strings.TrimPrefix(s, "tcp-")]
	return bit, ok
}

func (p *parser) primitive() Filter {
	q := &qualifiers{protocol: p.protocol()}
	if f := p.simple(); f != nil {
		p.last = nil
		return both(q.protocol, f)
	}
	if q.direction = p.take("src", "dst"); q.direction != "" && slices.Contains([]string{"src", "dst"}, p.peekAt(1)) && slices.Contains([]string{"and", "or"}, p.peek()) {
		q.direction = map[string]string{"and": "src and dst"}[p.peek()]
		q.kind, p.next = "net", p.next+2
	}
	_, isAddress := parseNet(p.peek())
	switch kind := p.take("host", "net", "port", "portrange"); {
	case kind != "":
		q.kind = kind
	case q.direction != "" || q.kind != "":
		q.kind = "net"
	case q.protocol != nil:
		return q.protocol
	case p.last != nil && p.fits(p.last.kind):
		q = p.last
	case isAddress && strings.ContainsAny(p.peek(), ".:"):
		q.kind = "net"
	case p.peek() == "":
		p.fail("it ends early: add a condition such as port 443")
		return nil
	default:
		p.fail("%q is not a word of a filter: %s", p.peek(), conf.Suggest(p.peek(), slices.Concat(keywords, slices.Sorted(maps.Keys(tcpFlags)))))
		return nil
	}
	if p.last = q; strings.HasPrefix(q.kind, "port") {
		return both(q.protocol, p.ports(q.direction))
	}
	return both(q.protocol, p.addresses(q))
}

// fits reports whether the next word could be another value of a kind.
func (p *parser) fits(kind string) bool {
	_, isService := services[p.peek()]
	return isService && strings.HasPrefix(kind, "port") || strings.IndexAny(p.peek(), "0123456789") == 0 || strings.Contains(p.peek(), ":")
}

// simple parses the primitives that take no direction, or returns nil.
func (p *parser) simple() Filter {
	if _, isFlag := flagBit(p.peek()); isFlag || p.take("flags", "tcpflags") != "" {
		var want uint16
		for first := true; first || p.take(",") != ""; first = false {
			want |= value(p, "a TCP flag: use fin, syn, rst, psh, ack, urg, ece or cwr", flagBit)
		}
		return func(r *store.Record) bool { tcp := r.TCP(); return tcp != nil && tcp.Flags()&want == want }
	}
	switch word := p.take("proto", "vlan", "less", "greater", "inport", "outport"); word {
	case "proto":
		return isProtocol(value(p, "a protocol, such as tcp or 6", func(s string) (uint8, bool) {
			proto, err := ipproto.Parse(strings.TrimPrefix(s, `\`))
			return proto, err == nil
		}))
	case "vlan":
		anyID, id := !p.fits(word), uint64(0)
		if !anyID {
			id = value(p, "a VLAN id from 0 to 4095", number(4095))
		}
		return func(r *store.Record) bool {
			tci, tagged := r.VLAN()
			return tagged && (anyID || uint64(tci&0xfff) == id)
		}
	case "less", "greater":
		n := int(value(p, "a length in bytes", number(math.MaxInt32)))
		return func(r *store.Record) bool { return r.FrameLen() == n || (r.FrameLen() < n) == (word == "less") }
	case "inport":
		n := uint16(value(p, "a port of the switch", number(math.MaxUint16)))
		return func(r *store.Record) bool { return r.InPort() == n }
	case "outport":
		n := uint16(value(p, "a port of the switch", number(math.MaxUint16)))
		return func(r *store.Record) bool { port, ok := r.OutPort(); return ok && port == n }
	}
	return nil
}

// ends reports whether matches at the two ends of a packet satisfy a direction.
func ends(direction string) func(src, dst bool) bool {
	switch direction {
	case "src":
		return func(src, _ bool) bool { return src }
	case "dst":
		return func(_, dst bool) bool { return dst }
	case "":
		return func(src, dst bool) bool { return src || dst }
	}
	return func(src, dst bool) bool { return src && dst }
}

func parsePort(s string) (uint16, bool) {
	if port, ok := services[s]; ok {
		return port, true
	}
	n, ok := number(math.MaxUint16)(s)
	return uint16(n), ok
}

func (p *parser) ports(direction string) Filter {
	span, satisfied := value(p, "a port from 0 to 65535, or a range such as 8000-8999", func(s string) ([2]uint16, bool) {
		from, to, isRange := strings.Cut(s, "-")
		if !isRange {
			to = from
		}
		low, lowOK := parsePort(from)
		high, highOK := parsePort(to)
		return [2]uint16{min(low, high), max(low, high)}, lowOK && highOK
	}), ends(direction)
	return func(r *store.Record) bool {
		src, dst, ok := r.Ports()
		return ok && satisfied(src-span[0] <= span[1]-span[0], dst-span[0] <= span[1]-span[0])
	}
}

// parseNet reads an address, a prefix, or the leading bytes of an IPv4 network, as in 10.1.
func parseNet(s string) (netip.Prefix, bool) {
	text, length, hasLength := strings.Cut(s, "/")
	bits := -1
	if dots := strings.Count(text, "."); dots < 3 && !strings.Contains(text, ":") {
		text, bits = text+strings.Repeat(".0", 3-dots), 8*(dots+1)
	}
	addr, err := netip.ParseAddr(text)
	if err == nil && hasLength {
		bits, err = strconv.Atoi(length)
	} else if bits < 0 {
		bits = addr.BitLen()
	}
	prefix := netip.PrefixFrom(addr, bits)
	return prefix.Masked(), err == nil && prefix.IsValid()
}

func (p *parser) addresses(q *qualifiers) Filter {
	prefix, satisfied := value(p, "an IP address or prefix, such as 192.0.2.1 or 2001:db8::/32 (names are not looked up)", func(s string) (netip.Prefix, bool) {
		prefix, ok := parseNet(s)
		return prefix, ok && (q.kind != "host" || prefix.IsSingleIP() || strings.Contains(s, "/"))
	}), ends(q.direction)
	if p.take("mask") != "" {
		prefix = netip.PrefixFrom(prefix.Addr(), value(p, "a mask such as 255.255.255.0", func(s string) (int, bool) {
			ones, bits := net.IPMask(net.ParseIP(s).To4()).Size()
			return ones, bits == 32
		}))
	}
	return func(r *store.Record) bool { return satisfied(prefix.Contains(r.Src()), prefix.Contains(r.Dst())) }
}
