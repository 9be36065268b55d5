package filter

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/source"
	"github.com/ringtap/ringtap/store"
)

// This file makes random packets and filters. They draw on few values, so that a filter passes some packets and not others.

type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// word returns one of some texts that have a semicolon between them.
func (d dice) word(choices string) string { return oneOf(d, strings.Split(choices, ";")...) }

func (d dice) transport() (proto byte, bytes []byte) {
	sport, dport := oneOf[uint16](d, 8, 53, 80, 443), oneOf[uint16](d, 20, 53, 80, 443)
	payload := oneOf(d, 0, 0, 3, 40, 200)
	proto = oneOf[byte](d, 6, 6, 6, 6, 17, 17, 1, 58, 47, 132)
	switch proto {
	case 6:
		options := oneOf(d, nil, []byte{2, 4, 5, 0xb4}, []byte{1, 1, 8, 10, 11: 7}, slices.Repeat([]byte{1}, 40))
		return proto, testkit.TCP(sport, dport, d.Uint32(), d.Uint32N(3), byte(d.Uint32()), options, payload)
	case 1, 58:
		return proto, testkit.UDP(oneOf[uint16](d, 0, 0x0301, 0x0800, 0x8000, 0x8700), 1, payload)
	}
	return proto, testkit.UDP(sport, dport, payload)
}

// frame returns an untagged frame with no IPv6 extension header, where ringtap and tcpdump agree.
func (d dice) frame() []byte {
	proto, transport := d.transport()
	src, dst := byte(1+d.IntN(3)), byte(1+d.IntN(3))
	if d.IntN(3) == 0 {
		frame := testkit.Ethernet(testkit.IPv6(src, dst, proto, transport), 0x86dd)
		if d.IntN(6) == 0 {
			copy(frame, []byte{0x33, 0x33})
			copy(frame[38:], netip.MustParseAddr("ff02::1").AsSlice())
		}
		return frame
	}

	packet := testkit.IPv4(src, dst, proto, oneOf(d, 0, 0, 0, 2), transport)
	if d.IntN(4) == 0 {
		packet = testkit.Reversed(packet)
	}
	packet[1] = oneOf[byte](d, 0, 0, 3, 0xb8)
	binary.BigEndian.PutUint16(packet[6:], oneOf[uint16](d, 0, 0x4000, 0x4000, 0x4000, 0x2000, 185))
	packet[8] = oneOf[byte](d, 1, 33, 64)
	frame := testkit.Ethernet(packet, 0x0800)
	switch d.IntN(12) {
	case 0:
		copy(frame, []byte{1, 0, 0x5e})
		copy(frame[30:], []byte{224, 0, 0, 5})
	case 1:
		copy(frame, slices.Repeat([]byte{0xff}, 6))
		copy(frame[30:], slices.Repeat([]byte{0xff}, 4))
	}
	return frame
}

// recordOf returns a frame's record, or nil if it is not IP.
func recordOf(frame []byte) *store.Record {
	var h source.Headers
	h.Parse(frame, len(frame))
	if h.IP == nil {
		return nil
	}
	r := new(store.Record)
	r.Set(&store.Fields{
		Proto: h.Proto, FrameLen: len(frame), InPort: 1, OutPort: 2, Tagged: h.Tagged, TCI: h.TCI,
		IPHeader: h.IP, TransportOffset: h.TransportOffset, TransportHeader: h.Transport,
	})
	return r
}

// filter returns an expression that tcpdump takes too. With more, some of its conditions are those instead.
func (d dice) filter(depth int, more ...string) string {
	if depth == 0 {
		if len(more) > 0 && d.IntN(3) == 0 {
			return oneOf(d, more...)
		}
		return d.condition()
	}
	left, right := d.filter(d.IntN(depth), more...), d.filter(depth-1, more...)
	form := d.word("%s %s %s;%s %s (%s);not %s %s %s;%s %s !(%s);(%s) %s %s")
	return fmt.Sprintf(form, left, d.word("and;or;&&;||"), right)
}

func (d dice) condition() string {
	direction := d.word(";;src ;dst ;src or dst ;dst and src ")
	switch d.IntN(10) {
	case 0:
		return d.word(`tcp;udp;icmp;icmp6;ip;ip6;sctp;arp;not arp;stp;multicast;ip multicast;ip6 multicast;` +
			`ether multicast;broadcast;ip broadcast;less 90;greater 0x50;ether proto \ip;ether proto 0x86dd or 0x806;` +
			`proto 47 or 6;ip proto \udp;ip6 proto (58 or 17)`)
	case 1:
		return direction + "host " + d.values(2, "203.0.113.1;198.51.100.2;198.51.100.77;2001:db8:1::2;2001:db8:2::3")
	case 2:
		const nets = "203;198.51;198.51.100.2/31;2001:db8:1::/126;192.0.0.1 mask 192.0.0.1;203.0.0.0 mask 255.0.0.0"
		return direction + "net " + d.values(1, nets)
	case 3, 4:
		return d.word(";;tcp ;udp ") + direction + "port " + d.values(2, "80;443;0x35;010;domain")
	case 5:
		return d.word(";tcp ") + direction + "portrange " + d.values(1, "20-80;443-54;9-1;80")
	case 6:
		return d.word("icmp[icmptype];icmp6[icmp6type]") + " = " + d.word("icmp-echo;icmp-unreach;icmp6-echo;icmp6-neighborsolicit")
	case 7:
		left := d.word("tcp[13];tcp[13] & 0x12;tcp[2:2];tcp[12:2] & 0x1f000;tcp[22:2];tcp[20:4];udp[2:2];udp[5];icmp[7]")
		return fmt.Sprintf("(ip and %s %s %s)", left, d.word("=;!=;<;<=;>;>="), d.word("0;1;2;8;80;0x5b4;0xffffffff"))
	}
	return d.comparison()
}

func (d dice) values(depth int, choices string) string {
	if depth == 0 || d.IntN(2) == 0 {
		return d.word(choices)
	}
	form := d.word("(%s or %s);(%s and not %s);%s or %s;not %s and %s;(%s) or (%s)")
	return fmt.Sprintf(form, d.values(depth-1, choices), d.values(depth-1, choices))
}

// comparison tests for its headers first, since tcpdump does not test for each header that arithmetic reads.
func (d dice) comparison() string {
	family := oneOf(d,
		[2]string{"ip", "ip[1];ip[2:2];ip[8];ip[6:2];ip[12:4];ip[19];ip[18:4];ip[20:2];ip[33];ether[12:2];ether[23]"},
		[2]string{"ip6", "ip6[0];ip6[4:2];ip6[6];ip6[23];ip6[38:4];ip6[40];ip6[42:2];ip6[53];ip6[60:4]"},
		[2]string{"ip and tcp[0] >= 0", "tcp[tcpflags];tcp[0:2];tcp[2:2];tcp[4:4];tcp[12];tcp[20];tcp[20:4];tcp[52:4];ip[0];ip[2:2]"},
		[2]string{"ip and tcp[0] >= 0", "tcp[(tcp[12] & 0xf0) >> 2];tcp[tcp[13] & 0x1f:2];ip[(ip[0] & 15) * 4 + 13];tcp[13]"},
		[2]string{"ip and udp[0] >= 0", "udp[0:2];udp[2:2];udp[4:2];ip[28]"})
	sides := d.arithmetic(d.IntN(4), family[1]) + d.word(" = ;==; != ;<; <= ; > ;>=") + d.arithmetic(d.IntN(2), family[1]+";0;1;64;80")
	return fmt.Sprintf("(%s and %s)", family[0], sides)
}

func (d dice) arithmetic(depth int, reads string) string {
	if depth == 0 {
		return d.word(reads + ";len")
	}
	left, right := d.arithmetic(depth-1, reads), d.word("1;2;3;4;0x0f;020;tcp-syn;tcp-ack")
	if d.IntN(3) == 0 {
		right = d.arithmetic(d.IntN(depth), reads)
	}
	form := d.word("%s %s %s;%s %s %s;(%s %s %s);(%s) %s (%s);-%s %s %s")
	return fmt.Sprintf(form, left, d.word("+;-;*;/;%;&;&;|;^;<<;>>"), right)
}

// namedNumberTests compares each named number with tcpdump's own.
func namedNumberTests() string {
	var tests []string
	for _, name := range slices.Sorted(maps.Keys(namedNumbers)) {
		tests = append(tests, fmt.Sprintf("%s = %d", name, namedNumbers[name]))
	}
	return strings.Join(tests, " and ")
}
