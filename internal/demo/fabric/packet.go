package fabric

import (
	"net/netip"

	"github.com/ringtap/ringtap/internal/source/ipproto"
)

// The sizes of headers, in bytes.
const (
	ethernetSize = 14
	ipv4Size     = 20
	ipv6Size     = 40
	udpSize      = 8
	tcpSize      = 20
	mtu          = 1500
)

// flow is one direction of a conversation.
type flow struct {
	src, dst netip.AddrPort
	proto    uint8
}

// newFlow returns a flow from a free port of the client to a port of the server.
func newFlow(proto uint8, client, server *host, port uint16) flow {
	return flow{src: netip.AddrPortFrom(client.addr, client.freePort()), dst: netip.AddrPortFrom(server.addr, port), proto: proto}
}

func (f flow) reverse() flow { return flow{src: f.dst, dst: f.src, proto: f.proto} }

// ipSize returns the size of the flow's IP header.
func (f flow) ipSize() int {
	if f.src.Addr().Is4() {
		return ipv4Size
	}
	return ipv6Size
}

// packet is a TCP segment or a UDP datagram.
type packet struct {
	flow
	id           uint16
	ttl          uint8
	trafficClass uint8

	// These are TCP's.
	seq, ack uint32
	flags    uint8
	window   uint16

	// extra follows the fixed header of TCP or UDP: it is TCP's options, or RoCE's headers.
	extra []byte
	// payload is how many bytes follow that. They are all zero.
	payload int
}

// transportSize returns the bytes that follow the IP header.
func (p *packet) transportSize() int {
	if p.proto == ipproto.TCP {
		return tcpSize + len(p.extra) + p.payload
	}
	return udpSize + len(p.extra) + p.payload
}

// length returns the bytes of the packet's frame.
func (p *packet) length() int { return ethernetSize + p.ipSize() + p.transportSize() }
