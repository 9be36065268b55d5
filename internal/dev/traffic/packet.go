package traffic

import (
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

const (
	flagFIN = 0x01
	flagSYN = 0x02
	flagPSH = 0x08
	flagACK = 0x10

	ethernetSize = 14
	leastFrame   = 60
)

// packet is one packet, with its ends as they were when it was sent.
type packet struct {
	from, to end
	udp      bool
	flags    uint8
	payload  int
	// payloadSum stands for the Internet sum of the payload, if there is one.
	payloadSum uint16

	ip, transport [40]byte // room for the headers
}

// fields returns what a switch records of the packet itself.
func (p *packet) fields() store.Fields {
	proto := uint8(ipproto.TCP)
	header, checksumAt := p.tcpHeader(), 16
	if p.udp {
		proto = ipproto.UDP
		header, checksumAt = p.udpHeader(), 6
	}
	length := len(header) + p.payload
	ip, addresses := p.ipHeader(proto, length)

	start := uint32(proto) + uint32(length) + sum(addresses)
	if p.payload > 0 {
		start += uint32(p.payloadSum)
	}
	be.PutUint16(header[checksumAt:], checksum(start+sum(header)))
	return store.Fields{
		Proto:           proto,
		FrameLen:        max(ethernetSize+len(ip)+length, leastFrame),
		InPort:          p.from.switchPort,
		OutPort:         p.to.switchPort,
		IPHeader:        ip,
		TransportOffset: len(ip),
		TransportHeader: header,
	}
}

func (p *packet) ports() []byte {
	return be.AppendUint16(be.AppendUint16(p.transport[:0], p.from.addr.Port()), p.to.addr.Port())
}

func (p *packet) udpHeader() []byte {
	return append(be.AppendUint16(p.ports(), uint16(8+p.payload)), 0, 0)
}

// tcpHeader has the options that Linux sends.
func (p *packet) tcpHeader() []byte {
	acked, echo := p.from.acked, p.to.stamp
	if p.flags&flagACK == 0 {
		acked, echo = 0, 0
	}
	b := be.AppendUint32(be.AppendUint32(p.ports(), p.from.next), acked)
	b = append(b, 0, p.flags)
	b = append(be.AppendUint16(b, p.from.window), 0, 0, 0, 0)
	if p.flags&flagSYN != 0 {
		b = append(b, 2, 4, 0x05, 0xb4, 4, 2, 8, 10) // the segment size, SACK, timestamps
		b = be.AppendUint32(be.AppendUint32(b, p.from.stamp), echo)
		b = append(b, 1, 3, 3, 7) // the window's scale
	} else {
		b = append(b, 1, 1, 8, 10)
		b = be.AppendUint32(be.AppendUint32(b, p.from.stamp), echo)
	}
	b[12] = byte(len(b) / 4 << 4)
	return b
}

// ipHeader returns the header before length bytes of a protocol, and the part of it that is the addresses.
func (p *packet) ipHeader(proto uint8, length int) (header, addresses []byte) {
	src, dst := p.from.addr.Addr(), p.to.addr.Addr()
	b := p.ip[:0]
	if src.Is6() {
		b = be.AppendUint32(b, 6<<28|p.from.label)
		b = append(be.AppendUint16(b, uint16(length)), proto, p.from.ttl)
		b = append(append(b, src.AsSlice()...), dst.AsSlice()...)
		return b, b[8:]
	}
	b = be.AppendUint16(append(b, 0x45, 0), uint16(20+length))
	b = append(be.AppendUint16(b, p.from.id), 0x40, 0, p.from.ttl, proto, 0, 0)
	b = append(append(b, src.AsSlice()...), dst.AsSlice()...)
	be.PutUint16(b[10:], checksum(sum(b)))
	return b, b[12:]
}

func sum(b []byte) (total uint32) {
	for ; len(b) > 0; b = b[2:] {
		total += uint32(be.Uint16(b))
	}
	return total
}

func checksum(total uint32) uint16 {
	total = total&0xffff + total>>16
	return ^uint16(total + total>>16)
}
