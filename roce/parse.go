package roce

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/ringtap/ringtap/icrc"
)

// The errors of Parse. They are returned as they are, so that a stream of bad
// frames allocates nothing.
var (
	ErrNotRoCE   = errors.New("not a RoCE frame")
	ErrTruncated = errors.New("RoCE frame is shorter than its headers say")
	ErrMalformed = errors.New("RoCE frame's lengths leave no room for its headers")
)

// Frame is a parsed frame. Its slices share the bytes given to Parse.
type Frame struct {
	// Path holds the addresses. Its VLAN is the outer tag.
	Path

	// Packet runs from the IP header or GRH up to the ICRC.
	Packet []byte

	BTH     BTH
	RETH    RETH   // nil if the opcode has none
	AETH    AETH   // nil if the opcode has none
	Payload []byte // without the pad
	ICRC    uint32 // as the frame carries it

	// PayloadLen is the payload's length by the headers, even if the frame was cut short.
	PayloadLen int
}

// ICRCGood reports whether the frame carries the ICRC of its bytes.
func (f *Frame) ICRCGood() bool { return icrc.Checksum(f.Form, f.Packet) == f.ICRC }

// Parse reads an Ethernet frame into f. Bytes past the length in the IP header
// or GRH, such as padding or an FCS, are ignored. The ICRC is not checked.
//
// With ErrTruncated or ErrMalformed, f.Form is set, and so is every other
// part that was whole; Payload is nil.
func (f *Frame) Parse(frame []byte) error {
	*f = Frame{}
	if len(frame) < ethernetSize {
		return ErrNotRoCE
	}
	f.DstMAC, f.SrcMAC = MAC(frame), MAC(frame[6:])
	etherType := binary.BigEndian.Uint16(frame[12:])
	packet := frame[ethernetSize:]
	for etherType == etherTypeVLAN || etherType == etherTypeQinQ || etherType == etherTypeOldQ {
		if len(packet) < vlanSize {
			return ErrNotRoCE
		}
		if !f.Tagged {
			f.Tagged = true
			f.TCI = binary.BigEndian.Uint16(packet)
		}
		etherType = binary.BigEndian.Uint16(packet[2:])
		packet = packet[vlanSize:]
	}

	var bth, length int
	var err error
	switch etherType {
	case EtherTypeV1:
		f.Form = V1
		if len(packet) < ipv6Size {
			return ErrTruncated
		}
		bth = ipv6Size
		length = f.parseGRH(packet)
	case etherTypeIPv4:
		bth, length, err = f.parseIPv4(packet)
	case etherTypeIPv6:
		if len(packet) < ipv6Size || packet[0]>>4 != 6 || packet[6] != protoUDP {
			return ErrNotRoCE
		}
		length = f.parseGRH(packet)
		bth, err = f.parseUDP(V2IPv6, packet, ipv6Size)
	default:
		err = ErrNotRoCE
	}
	if err != nil {
		return err
	}
	return f.parseTransport(packet, bth, length)
}

// parseGRH reads a GRH or an IPv6 header and returns the packet's length.
func (f *Frame) parseGRH(h []byte) int {
	f.TrafficClass = h[0]<<4 | h[1]>>4
	f.Src, f.Dst = netip.AddrFrom16([16]byte(h[8:])), netip.AddrFrom16([16]byte(h[24:]))
	return ipv6Size + int(binary.BigEndian.Uint16(h[4:]))
}

// parseIPv4 reads IPv4 and UDP, and returns the offset of the BTH and the packet's length.
func (f *Frame) parseIPv4(h []byte) (bth, length int, err error) {
	const fragmentBits = 0x3fff // more fragments, and the offset
	if len(h) < ipv4Size || h[0]>>4 != 4 {
		return 0, 0, ErrNotRoCE
	}
	headerSize := int(h[0]&0x0f) * 4
	fragment := binary.BigEndian.Uint16(h[6:])&fragmentBits != 0
	if headerSize < ipv4Size || fragment || h[9] != protoUDP {
		return 0, 0, ErrNotRoCE
	}
	f.TrafficClass = h[1]
	f.Src, f.Dst = netip.AddrFrom4([4]byte(h[12:])), netip.AddrFrom4([4]byte(h[16:]))
	bth, err = f.parseUDP(V2IPv4, h, headerSize)
	return bth, int(binary.BigEndian.Uint16(h[2:])), err
}

// parseUDP returns the offset of the BTH.
func (f *Frame) parseUDP(form Form, packet []byte, at int) (int, error) {
	if len(packet) < at+4 || binary.BigEndian.Uint16(packet[at+2:]) != UDPPort {
		return 0, ErrNotRoCE
	}
	f.Form = form
	f.SrcPort = binary.BigEndian.Uint16(packet[at:])
	return at + udpSize, nil
}

// parseTransport reads from the BTH on. length is the packet's length by its IP header or GRH.
func (f *Frame) parseTransport(packet []byte, bth, length int) error {
	icrcAt := length - icrcSize
	afterBTH := bth + bthSize
	if icrcAt < afterBTH {
		return ErrMalformed
	}
	if len(packet) < afterBTH {
		return ErrTruncated
	}
	f.BTH = packet[bth:afterBTH]

	extensionsSize, reth, aeth := f.BTH.Opcode().extensions()
	available := min(icrcAt, len(packet)) - afterBTH
	if reth >= 0 && reth+rethSize <= available {
		f.RETH = packet[afterBTH+reth:][:rethSize]
	}
	if aeth >= 0 && aeth+aethSize <= available {
		f.AETH = packet[afterBTH+aeth:][:aethSize]
	}

	payloadAt := afterBTH + extensionsSize
	payloadLen := icrcAt - f.BTH.Pad() - payloadAt
	f.PayloadLen = max(payloadLen, 0)
	if len(packet) < length {
		return ErrTruncated
	}
	f.Packet = packet[:icrcAt]
	f.ICRC = binary.LittleEndian.Uint32(packet[icrcAt:])
	if payloadLen < 0 {
		return ErrMalformed
	}
	f.Payload = packet[payloadAt:][:payloadLen]
	return nil
}
