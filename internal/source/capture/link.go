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

// framing says how an interface's packets are wrapped.
type framing struct {
	kind linkType
	fcs  int // bytes at the end of each frame
}

// toEthernet gives a packet of any link type the shape of an Ethernet frame.
func (r *Reader) toEthernet(p *Packet, l framing) {
	withFCS := max(p.Length, len(p.Data))
	p.Length = max(withFCS-l.fcs, 0)
	p.Data = p.Data[:min(len(p.Data), p.Length)]

	header := 0  // the bytes before the IP header
	typeAt := -1 // where they have an EtherType; without one, the IP version decides
	switch l.kind {
	case linkEthernet:
		return
	case linkSLL:
		header = 16
		typeAt = 14
	case linkSLL2:
		header = 20
		typeAt = 0
	case linkNull, linkLoop:
		header = 4
	case linkRaw, linkRawOld, linkRawOpenBSD, linkIPv4, linkIPv6:
	default:
		r.foreign++
		r.foreignLink = l.kind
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

	var macs [ethernetSize - 2]byte
	r.scratch = append(r.scratch[:0], macs[:]...)
	r.scratch = binary.BigEndian.AppendUint16(r.scratch, etherType)
	r.scratch = append(r.scratch, p.Data[header:]...)
	p.Data = r.scratch
	p.Length += ethernetSize - header
}
