package capture

import "encoding/binary"

// linkType is a LINKTYPE_ number from tcpdump.org.
type linkType uint16

const (
	linkNull       linkType = 0
	linkEthernet   linkType = 1
	linkRawOld     linkType = 12
	linkRawOpenBSD linkType = 14
	linkRaw        linkType = 101
	linkLoop       linkType = 108
	linkSLL        linkType = 113
	linkIPv4       linkType = 228
	linkIPv6       linkType = 229
	linkSLL2       linkType = 276
)

const ethernetSize = 14

type link struct {
	kind linkType
	fcs  int // bytes at the end of each frame
}

// toEthernet gives a packet of any link type the shape of an Ethernet frame.
func (r *Reader) toEthernet(p *Packet, l link) {
	p.Length = max(max(p.Length, len(p.Data))-l.fcs, 0)
	p.Data = p.Data[:min(len(p.Data), p.Length)]

	header, typeAt := 0, -1 // without a type field, the IP version tells
	switch l.kind {
	case linkEthernet:
		return
	case linkSLL:
		header, typeAt = 16, 14
	case linkSLL2:
		header, typeAt = 20, 0
	case linkNull, linkLoop:
		header = 4
	case linkRaw, linkRawOld, linkRawOpenBSD, linkIPv4, linkIPv6:
	default:
		r.foreign, r.foreignLink = r.foreign+1, l.kind
		p.Data = nil
		return
	}
	if len(p.Data) <= header {
		p.Data = nil
		return
	}
	etherType := uint16(0x0800)
	if typeAt >= 0 {
		etherType = binary.BigEndian.Uint16(p.Data[typeAt:])
	} else if p.Data[header]>>4 == 6 {
		etherType = 0x86dd
	}
	r.scratch = binary.BigEndian.AppendUint16(append(r.scratch[:0], make([]byte, ethernetSize-2)...), etherType)
	r.scratch = append(r.scratch, p.Data[header:]...)
	p.Data, p.Length = r.scratch, p.Length-header+ethernetSize
}
