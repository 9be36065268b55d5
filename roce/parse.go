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
	etherType, packet := binary.BigEndian.Uint16(frame[12:]), frame[ethernetSize:]
	for etherType == etherTypeVLAN || etherType == etherTypeQinQ || etherType == etherTypeOldQ {
		if len(packet) < vlanSize {
			return ErrNotRoCE
		}
		if !f.Tagged {
			f.Tagged, f.TCI = true, binary.BigEndian.Uint16(packet)
		}
		etherType, packet = binary.BigEndian.Uint16(packet[2:]), packet[vlanSize:]
	}

	var bth, length int
	var err error
	switch etherType {
	case EtherTypeV1:
		f.Form = V1
		if len(packet) < ipv6Size {
			return ErrTruncated
		}
		bth, length = ipv6Size, f.parseGRH(packet)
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

func (f *Frame) parseIPv4(h []byte) (bth, length int, err error) {
	const fragmentBits = 0x3fff // more fragments, and the offset
	if len(h) < ipv4Size || h[0]>>4 != 4 || h[0]&0x0f < 5 || h[9] != protoUDP ||
		binary.BigEndian.Uint16(h[6:])&fragmentBits != 0 {
		return 0, 0, ErrNotRoCE
	}
	f.TrafficClass = h[1]
	f.Src, f.Dst = netip.AddrFrom4([4]byte(h[12:])), netip.AddrFrom4([4]byte(h[16:]))
	bth, err = f.parseUDP(V2IPv4, h, int(h[0]&0x0f)*4)
	return bth, int(binary.BigEndian.Uint16(h[2:])), err
}

// parseUDP returns the offset of the BTH.
func (f *Frame) parseUDP(form Form, packet []byte, at int) (int, error) {
	if len(packet) < at+4 || binary.BigEndian.Uint16(packet[at+2:]) != UDPPort {
		return 0, ErrNotRoCE
	}
	f.Form, f.SrcPort = form, binary.BigEndian.Uint16(packet[at:])
	return at + udpSize, nil
}

func (f *Frame) parseTransport(packet []byte, bth, length int) error {
	end := length - icrcSize
	rest := bth + bthSize
	if end < rest {
		return ErrMalformed
	}
	if len(packet) < rest {
		return ErrTruncated
	}
	f.BTH = packet[bth:rest]
	size, reth, aeth := f.BTH.Opcode().extensions()
	whole := min(end, len(packet)) - rest
	if reth >= 0 && reth+rethSize <= whole {
		f.RETH = packet[rest+reth:][:rethSize]
	}
	if aeth >= 0 && aeth+aethSize <= whole {
		f.AETH = packet[rest+aeth:][:aethSize]
	}
	payload := end - f.BTH.Pad() - rest - size
	f.PayloadLen = max(payload, 0)
	if len(packet) < length {
		return ErrTruncated
	}
	f.Packet, f.ICRC = packet[:end], binary.LittleEndian.Uint32(packet[end:])
	if payload < 0 {
		return ErrMalformed
	}
	f.Payload = packet[rest+size:][:payload]
	return nil
}
