package roce

import (
	"encoding/binary"
	"net/netip"

	"github.com/ringtap/ringtap/icrc"
)

const hopLimit = 64

// Path is everything in a frame before its BTH. A frame built over IPv4 has
// identification 0 and "don't fragment" set, and no frame has a UDP checksum.
type Path struct {
	Form           Form
	SrcMAC, DstMAC MAC
	Tagged         bool       // the frame has a VLAN tag
	TCI            uint16     // the tag's priority and id
	TrafficClass   uint8      // DSCP and ECN
	Src, Dst       netip.Addr // IPv4 for V2IPv4; otherwise an IPv6 address or GID
	SrcPort        uint16     // UDP; not used by V1
}

// Write describes an RDMA WRITE ONLY.
type Write struct {
	Transport  Transport
	DestQP     uint32
	PSN        PSN
	AckRequest bool
	VA         uint64
	RKey       uint32
}

// Reverse returns the path of a reply.
func (p Path) Reverse() Path {
	p.SrcMAC, p.DstMAC = p.DstMAC, p.SrcMAC
	p.Src, p.Dst = p.Dst, p.Src
	return p
}

// PacketOffset returns where the IP header or GRH starts in a frame built on p.
func (p Path) PacketOffset() int {
	if p.Tagged {
		return ethernetSize + vlanSize
	}
	return ethernetSize
}

// BTHOffset returns where the BTH starts in a frame built on p.
func (p Path) BTHOffset() int {
	switch p.Form {
	case V1:
		return p.PacketOffset() + ipv6Size
	case V2IPv4:
		return p.PacketOffset() + ipv4Size + udpSize
	default:
		return p.PacketOffset() + ipv6Size + udpSize
	}
}

// AppendWrite appends a whole WRITE ONLY frame to b.
func (p Path) AppendWrite(b []byte, w Write, payload []byte) []byte {
	start := len(b)
	pad := -len(payload) & 3 // up to a multiple of four bytes
	b = p.AppendHeaders(b, bthSize+rethSize+len(payload)+pad+icrcSize)
	b = appendBTH(b, w.Transport.Opcode(WriteOnly), pad, w.DestQP, w.PSN, w.AckRequest)
	b = binary.BigEndian.AppendUint64(b, w.VA)
	b = binary.BigEndian.AppendUint32(b, w.RKey)
	b = binary.BigEndian.AppendUint32(b, uint32(len(payload)))
	b = append(b, payload...)
	b = append(b, make([]byte, pad)...)
	return p.appendICRC(b, start)
}

// AppendAck appends a whole RC acknowledgement or NAK to b. msn counts the
// messages that the responder has completed.
func (p Path) AppendAck(b []byte, destQP uint32, psn PSN, s Syndrome, msn uint32) []byte {
	start := len(b)
	b = p.AppendHeaders(b, bthSize+aethSize+icrcSize)
	b = appendBTH(b, RC.Opcode(Acknowledge), 0, destQP, psn, false)
	b = binary.BigEndian.AppendUint32(b, uint32(s)<<24|msn&0xffffff)
	return p.appendICRC(b, start)
}

// AppendHeaders appends the headers that come before the BTH to b. size counts
// the bytes from the BTH through the ICRC. It panics if p is V2IPv4 and its
// addresses are not IPv4.
func (p Path) AppendHeaders(b []byte, size int) []byte {
	be := binary.BigEndian
	b = append(b, p.DstMAC[:]...)
	b = append(b, p.SrcMAC[:]...)
	if p.Tagged {
		b = be.AppendUint16(b, etherTypeVLAN)
		b = be.AppendUint16(b, p.TCI)
	}

	switch p.Form {
	case V1:
		b = be.AppendUint16(b, EtherTypeV1)
		return p.appendGRH(b, size, protoBTH)
	case V2IPv4:
		b = be.AppendUint16(b, etherTypeIPv4)
		b = p.appendIPv4(b, udpSize+size)
	default:
		b = be.AppendUint16(b, etherTypeIPv6)
		b = p.appendGRH(b, udpSize+size, protoUDP)
	}

	b = be.AppendUint16(b, p.SrcPort)
	b = be.AppendUint16(b, UDPPort)
	b = be.AppendUint16(b, uint16(udpSize+size))
	return append(b, 0, 0) // no checksum
}

// appendGRH appends a GRH or an IPv6 header, for a payload of size bytes.
func (p Path) appendGRH(b []byte, size int, next byte) []byte {
	src, dst := p.Src.As16(), p.Dst.As16()
	b = binary.BigEndian.AppendUint32(b, 6<<28|uint32(p.TrafficClass)<<20)
	b = binary.BigEndian.AppendUint16(b, uint16(size))
	b = append(b, next, hopLimit)
	b = append(b, src[:]...)
	return append(b, dst[:]...)
}

func (p Path) appendIPv4(b []byte, size int) []byte {
	const dontFragment = 0x40
	src, dst := p.Src.As4(), p.Dst.As4()
	start := len(b)
	b = append(b, 0x45, p.TrafficClass)
	b = binary.BigEndian.AppendUint16(b, uint16(ipv4Size+size))
	b = append(b, 0, 0, dontFragment, 0, hopLimit, protoUDP, 0, 0)
	b = append(b, src[:]...)
	b = append(b, dst[:]...)

	var sum uint32
	for i := start; i < len(b); i += 2 {
		sum += uint32(binary.BigEndian.Uint16(b[i:]))
	}
	sum = sum&0xffff + sum>>16
	binary.BigEndian.PutUint16(b[start+10:], ^uint16(sum+sum>>16))
	return b
}

func appendBTH(b []byte, opcode Opcode, pad int, destQP uint32, psn PSN, ackRequest bool) []byte {
	const migrated = 0x40 // set by every QP that has no alternate path
	last := uint32(psn & psnMask)
	if ackRequest {
		last |= 1 << 31
	}
	b = append(b, byte(opcode), migrated|byte(pad)<<4, 0xff, 0xff)
	b = binary.BigEndian.AppendUint32(b, destQP&0xffffff)
	return binary.BigEndian.AppendUint32(b, last)
}

// appendICRC ends the frame that begins at b[start].
func (p Path) appendICRC(b []byte, start int) []byte {
	return binary.LittleEndian.AppendUint32(b, icrc.Checksum(p.Form, b[start+p.PacketOffset():]))
}
