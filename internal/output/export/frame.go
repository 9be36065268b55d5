package export

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

var be = binary.BigEndian

// appendFrame makes the start of a frame from its record.
func appendFrame(b []byte, r *store.Record) []byte {
	const etherTypeVLAN, etherTypeIPv4, etherTypeIPv6 = 0x8100, 0x0800, 0x86dd
	b = append(b, make([]byte, 12)...) // the two MAC addresses
	tci, tagged := r.VLAN()
	if tagged {
		b = be.AppendUint16(b, etherTypeVLAN)
		b = be.AppendUint16(b, tci)
	}
	if r.IsIPv6() {
		b = be.AppendUint16(b, etherTypeIPv6)
		b = appendIPv6(b, r)
	} else {
		b = be.AppendUint16(b, etherTypeIPv4)
		b = appendIPv4(b, r)
	}
	return append(b, r.TransportHeader()...)
}

// appendIPv4 puts an empty list in the place of options, and then has to make the checksum again.
func appendIPv4(b []byte, r *store.Record) []byte {
	start := len(b)
	b = append(b, r.IPHeader()...)
	options := int(b[start]&0x0f)*4 - 20
	if options <= 0 {
		return b
	}
	b = append(b, make([]byte, options)...)

	checksum := b[start+10:][:2]
	clear(checksum)
	var sum uint32
	for i := start; i < len(b); i += 2 {
		sum += uint32(be.Uint16(b[i:]))
	}
	sum = sum&0xffff + sum>>16
	be.PutUint16(checksum, ^uint16(sum+sum>>16))
	return b
}

// appendIPv6 puts padding of the same length in the place of extension headers.
// Without a transport header, the packet is cut before them.
func appendIPv6(b []byte, r *store.Record) []byte {
	const fragment, destinationOptions, headerSize = 44, 60, 8
	nextHeader := len(b) + 6 // the byte that names the header after this one
	b = append(b, r.IPHeader()...)
	transport := r.TransportHeader()
	left := r.TransportOffset() - len(r.IPHeader())
	if transport == nil || left <= 0 {
		return b
	}

	// A datagram that is longer than its packet was a first fragment, and must look like one.
	payload, _ := field.PayloadLength(r)
	isFragment := r.Proto() == ipproto.UDP && int(be.Uint16(transport[4:])) > len(transport)+payload
	for ; left > 0; left -= headerSize {
		b[nextHeader] = destinationOptions
		header := [headerSize]byte{r.Proto(), 0, 1, headerSize - 4} // one option of padding
		if isFragment && left <= headerSize {
			b[nextHeader] = fragment
			header = [headerSize]byte{r.Proto(), 0, 0, 1} // at offset 0, with more to come
		}
		nextHeader = len(b)
		b = append(b, header[:]...)
	}
	return b
}
