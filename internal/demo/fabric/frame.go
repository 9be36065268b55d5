package fabric

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
)

const (
	// frameStart is how much of a frame a switch is given. It holds all the headers.
	frameStart = 128

	etherTypeIPv4 = 0x0800
	etherTypeIPv6 = 0x86dd
	dontFragment  = 0x4000
)

var (
	be = binary.BigEndian

	// macs is the destination and source of every frame. No record holds them.
	macs = []byte{2, 0, 0, 0, 2, 1, 2, 0, 0, 0, 2, 2}
)

// encode writes the start of a packet's frame into a buffer, and returns it.
func (p *packet) encode(buffer *[frameStart]byte) []byte {
	clear(buffer[:])
	copy(buffer[:], macs)
	ip := buffer[ethernetSize:]
	var addresses []byte
	if p.src.Addr().Is4() {
		be.PutUint16(buffer[12:], etherTypeIPv4)
		addresses = p.putIPv4(ip)
	} else {
		be.PutUint16(buffer[12:], etherTypeIPv6)
		addresses = p.putIPv6(ip)
	}

	transport := ip[p.ipSize():]
	be.PutUint16(transport, p.src.Port())
	be.PutUint16(transport[2:], p.dst.Port())
	pseudoHeader := sumWords(addresses) + uint32(p.proto) + uint32(p.transportSize())
	if p.proto == ipproto.TCP {
		p.putTCP(transport, pseudoHeader)
	} else {
		p.putUDP(transport, pseudoHeader)
	}
	return buffer[:min(p.length(), frameStart)]
}

func (p *packet) putIPv4(h []byte) (addresses []byte) {
	h[0] = 4<<4 | ipv4Size/4
	h[1] = p.trafficClass
	be.PutUint16(h[2:], uint16(ipv4Size+p.transportSize()))
	be.PutUint16(h[4:], p.id)
	be.PutUint16(h[6:], dontFragment)
	h[8] = p.ttl
	h[9] = p.proto
	*(*[4]byte)(h[12:]) = p.src.Addr().As4()
	*(*[4]byte)(h[16:]) = p.dst.Addr().As4()
	be.PutUint16(h[10:], checksum(sumWords(h[:ipv4Size])))
	return h[12:ipv4Size]
}

func (p *packet) putIPv6(h []byte) (addresses []byte) {
	be.PutUint16(h, 6<<12|uint16(p.trafficClass)<<4)
	be.PutUint16(h[4:], uint16(p.transportSize()))
	h[6] = p.proto
	h[7] = p.ttl
	*(*[16]byte)(h[8:]) = p.src.Addr().As16()
	*(*[16]byte)(h[24:]) = p.dst.Addr().As16()
	return h[8:ipv6Size]
}

func (p *packet) putTCP(h []byte, pseudoHeader uint32) {
	size := tcpSize + len(p.extra)
	be.PutUint32(h[4:], p.seq)
	be.PutUint32(h[8:], p.ack)
	h[12] = byte(size/4) << 4
	h[13] = p.flags
	be.PutUint16(h[14:], p.window)
	copy(h[tcpSize:], p.extra)
	be.PutUint16(h[16:], checksum(pseudoHeader+sumWords(h[:size])))
}

func (p *packet) putUDP(h []byte, pseudoHeader uint32) {
	be.PutUint16(h[4:], uint16(p.transportSize()))
	copy(h[udpSize:], p.extra)
	if p.dst.Port() == roce.UDPPort {
		return // RoCE has no UDP checksum
	}
	sum := checksum(pseudoHeader + sumWords(h[:udpSize+len(p.extra)]))
	if sum == 0 {
		sum = 0xffff // since 0 means none
	}
	be.PutUint16(h[6:], sum)
}

// sumWords adds up an even number of bytes as 16-bit words.
func sumWords(b []byte) (sum uint32) {
	for i := 0; i < len(b); i += 2 {
		sum += uint32(be.Uint16(b[i:]))
	}
	return sum
}

// checksum turns a sum of words into the Internet checksum.
func checksum(sum uint32) uint16 {
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}

// decode reads a frame that encode wrote, whose whole length is given. It checks nothing.
func decode(frame []byte, length int) *packet {
	p := new(packet)
	ip := frame[ethernetSize:]
	var src, dst netip.Addr
	var transport []byte
	if be.Uint16(frame[12:]) == etherTypeIPv4 {
		p.trafficClass = ip[1]
		p.id = be.Uint16(ip[4:])
		p.ttl = ip[8]
		p.proto = ip[9]
		src = netip.AddrFrom4([4]byte(ip[12:]))
		dst = netip.AddrFrom4([4]byte(ip[16:]))
		transport = ip[ipv4Size:]
	} else {
		p.trafficClass = uint8(be.Uint16(ip) >> 4)
		p.proto = ip[6]
		p.ttl = ip[7]
		src = netip.AddrFrom16([16]byte(ip[8:]))
		dst = netip.AddrFrom16([16]byte(ip[24:]))
		transport = ip[ipv6Size:]
	}
	p.src = netip.AddrPortFrom(src, be.Uint16(transport))
	p.dst = netip.AddrPortFrom(dst, be.Uint16(transport[2:]))

	switch {
	case p.proto == ipproto.TCP:
		p.seq = be.Uint32(transport[4:])
		p.ack = be.Uint32(transport[8:])
		p.flags = transport[13]
		p.window = be.Uint16(transport[14:])
		p.extra = slices.Clone(transport[tcpSize : 4*(transport[12]>>4)])
	case p.dst.Port() == roce.UDPPort:
		bth := roce.BTH(transport[udpSize:])
		p.extra = slices.Clone(bth[:bthSize+bth.Opcode().ExtensionSize()])
	}
	p.payload = length - p.length() // the length so far is that of the headers
	return p
}
