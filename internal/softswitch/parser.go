package softswitch

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
)

// This file is the twin of p4src/v1model/parser.p4.

const (
	etherTypeIPv4          = 0x0800
	etherTypeIPv6          = 0x86dd
	etherTypeVLAN          = 0x8100
	etherTypeQinQ          = 0x88a8
	etherTypeOldQinQ       = 0x9100
	etherTypeMPLS          = 0x8847
	etherTypeMPLSMulticast = 0x8848

	protoHopByHop       = 0
	protoRouting        = 43
	protoFragment       = 44
	protoAuthentication = 51
	protoDestination    = 60

	ethernetSize, ipv4Size, ipv6Size, tcpSize, udpSize = 14, 20, 40, 20, 8

	maxTags, maxLabels, maxExtensions = 2, 8, 8

	replySize = 16 // a BTH and an AETH
)

var be = binary.BigEndian

// address is an IP address or a GID. One of IPv4 is in the low 32 bits.
type address struct{ high, low uint64 }

func addressAt(b []byte) address { return address{be.Uint64(b), be.Uint64(b[8:])} }

// headers is what the parser found in a packet. Its slices share the packet.
type headers struct {
	ip        []byte // nil if the packet is not IP
	transport []byte // nil if there is none
	reply     []byte // the start of a RoCE packet's transport headers, or nil
	src, dst  address
	offset    int // of the transport header from the IP header
	tci       uint16
	tagged    bool
	version   uint8
	proto     uint8
}

// parse reads a frame that was length bytes long on the wire.
func (h *headers) parse(frame []byte, length int) {
	*h = headers{}
	if len(frame) < ethernetSize {
		return
	}
	etherType, rest := be.Uint16(frame[12:]), frame[ethernetSize:]
	for tags := 0; tags < maxTags && len(rest) >= 4 && (etherType == etherTypeVLAN || etherType == etherTypeQinQ || etherType == etherTypeOldQinQ); tags++ {
		if tags == 0 {
			h.tagged, h.tci = true, be.Uint16(rest)
		}
		etherType, rest = be.Uint16(rest[2:]), rest[4:]
	}
	labelled := etherType == etherTypeMPLS || etherType == etherTypeMPLSMulticast
	for labels, bottom := 0, !labelled; !bottom; labels++ {
		if labels == maxLabels || len(rest) < 4 {
			return
		}
		bottom, rest = rest[2]&1 != 0, rest[4:]
	}
	switch hidden := length - len(frame); {
	case len(rest) < ipv4Size:
	case rest[0]>>4 == 4 && (etherType == etherTypeIPv4 || labelled):
		h.parseIPv4(rest, hidden)
	case len(rest) < ipv6Size:
	case rest[0]>>4 == 6 && (etherType == etherTypeIPv6 || labelled):
		h.parseIPv6(rest, hidden)
	case etherType == roce.EtherTypeV1 && len(rest) >= ipv6Size+replySize:
		h.src, h.dst, h.reply = addressAt(rest[8:]), addressAt(rest[24:]), rest[ipv6Size:]
	}
}

func (h *headers) parseIPv4(packet []byte, hidden int) {
	h.ip, h.version, h.proto, h.offset = packet[:ipv4Size], 4, packet[9], int(packet[0]&0x0f)*4
	h.src.low, h.dst.low = uint64(be.Uint32(packet[12:])), uint64(be.Uint32(packet[16:]))
	if be.Uint16(packet[6:])&0x1fff == 0 && h.offset >= ipv4Size && h.offset <= len(packet) {
		h.parseTransport(packet[h.offset:], int(be.Uint16(packet[2:])), hidden)
	}
}

func (h *headers) parseIPv6(packet []byte, hidden int) {
	h.ip, h.version, h.proto, h.offset = packet[:ipv6Size], 6, packet[6], ipv6Size
	h.src, h.dst = addressAt(packet[8:]), addressAt(packet[24:])
	for count := 0; isExtension(h.proto); count++ {
		ext := packet[h.offset:]
		if count == maxExtensions || len(ext) < 4 {
			return
		}
		size, fragment := (int(ext[1])+1)*8, h.proto == protoFragment
		if fragment {
			size = 8
		} else if h.proto == protoAuthentication {
			size = (int(ext[1]) + 2) * 4
		}
		if len(ext) < size {
			return
		}
		if h.proto, h.offset = ext[0], h.offset+size; fragment && be.Uint16(ext[2:])>>3 != 0 {
			return
		}
	}
	length := int(be.Uint16(packet[4:]))
	if length != 0 {
		length += ipv6Size
	}
	h.parseTransport(packet[h.offset:], length, hidden)
}

func isExtension(proto uint8) bool {
	return proto == protoHopByHop || proto == protoRouting || proto == protoFragment || proto == protoAuthentication || proto == protoDestination
}

// parseTransport takes the header at the start of b. An ipLength of 0 is open,
// as segmentation offload leaves it. hidden counts the bytes that a capture's
// snap length cut off: a switch saw those, so TCP options among them cost no header.
func (h *headers) parseTransport(b []byte, ipLength, hidden int) {
	size := udpSize
	switch h.proto {
	case ipproto.TCP:
		if len(b) < tcpSize {
			return
		}
		size = max(int(b[12]>>4)*4, tcpSize)
	case ipproto.UDP:
		if len(b) >= udpSize+replySize && be.Uint16(b[2:]) == roce.UDPPort {
			h.reply = b[udpSize:]
		}
		hidden = 0
	case ipproto.ICMP, ipproto.ICMPv6:
		hidden = 0
	default:
		return
	}
	// Bytes past the IP packet's end are Ethernet padding, not header.
	if size <= len(b)+max(hidden, 0) && (ipLength == 0 || h.offset+size <= ipLength) {
		h.transport = b[:min(size, len(b))]
	}
}

// ports returns the ports of TCP or UDP, or zeros.
func (h *headers) ports() (src, dst uint16, ok bool) {
	if h.transport == nil || h.proto != ipproto.TCP && h.proto != ipproto.UDP {
		return 0, 0, false
	}
	return be.Uint16(h.transport), be.Uint16(h.transport[2:]), true
}
