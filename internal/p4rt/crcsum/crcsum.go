// Package crcsum splits the ICRC of a stream's frames into a constant and a
// part that depends on the PSN and the address alone.
//
// CRC-32 is linear, and a message followed by its own CRC leaves a fixed
// remainder. So every record that is sealed for one epoch adds the same to the
// ICRC, whatever it holds, and a switch need not hash a record twice.
package crcsum

import (
	"encoding/binary"

	"github.com/klauspost/crc32"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// Sizes in bytes.
const (
	macSize      = 6
	ipv4AddrSize = 4
	ipv6AddrSize = 16

	psnSize       = 3
	vaSize        = 8
	rkeySize      = 4
	dmaLengthSize = 4
	icrcSize      = 4

	// A record starts with its number, and ends with its seal.
	seqSize  = 4
	sealSize = 4
)

// Frame returns the frame that an entry of the streams table makes for a blank
// record, but with PSN 0 and address 0. Its ICRC is the stream's constant.
func Frame(e p4rt.Entry) []byte {
	number := func(name string) uint64 { return e.Params[name].Uint() }
	form, addrSize := roce.V2IPv6, ipv6AddrSize
	switch e.Action {
	case p4src.WriteV1:
		form = roce.V1
	case p4src.WriteV2IPv4:
		form, addrSize = roce.V2IPv4, ipv4AddrSize
	}
	path := roce.Path{
		Form:         form,
		SrcMAC:       roce.MAC(e.Params["src_mac"].Padded(macSize)),
		DstMAC:       roce.MAC(e.Params["dst_mac"].Padded(macSize)),
		Tagged:       number("tagged") == 1,
		TCI:          uint16(number("tci")),
		TrafficClass: uint8(number("traffic_class")),
		Src:          e.Params["src"].Addr(addrSize),
		Dst:          e.Params["dst"].Addr(addrSize),
		SrcPort:      uint16(number("sport")),
	}
	var blank store.Record
	blank.Seal(uint32(number("epoch")))
	frame := path.AppendWrite(nil, roce.Write{DestQP: uint32(number("qp")), RKey: uint32(number("rkey"))}, blank[:])
	frame[path.BTHOffset()] = byte(number("opcode"))

	// The opcode has changed, so the ICRC is computed again.
	frame = frame[:len(frame)-icrcSize]
	return binary.LittleEndian.AppendUint32(frame, icrc.Checksum(form, frame[path.PacketOffset():]))
}

// Part returns what b adds to the CRC-32 of a message. after is how many bytes of the message follow b.
func Part(b []byte, after int) uint32 {
	// Update inverts the CRC on the way in and on the way out. The two inversions here undo that.
	crc := crc32.Update(^uint32(0), crc32.IEEETable, b)
	crc = crc32.Update(crc, crc32.IEEETable, make([]byte, after))
	return ^crc
}

// byteParts holds the Part of each value of one byte of a message.
type byteParts [256]uint32

// tabulate fills in the parts of each byte of a field. after is how many bytes of the message follow the field.
func tabulate(field []byteParts, after int) {
	for i := range field {
		parts := &field[i]
		// The CRC is linear, so a value's part is that of its highest bit, XOR that of its lower bits.
		for bit := 1; bit < len(parts); bit *= 2 {
			bitPart := Part([]byte{byte(bit)}, after+len(field)-1-i)
			for low := range bit {
				parts[bit+low] = bitPart ^ parts[low]
			}
		}
	}
}

var (
	// psnAndVAParts is for the PSN, which ends the BTH, and the address, which starts the RETH.
	psnAndVAParts [psnSize + vaSize]byteParts
	seqParts      [seqSize]byteParts
)

func init() {
	tabulate(psnAndVAParts[:], rkeySize+dmaLengthSize+store.RecordSize)
	tabulate(seqParts[:], store.RecordSize-seqSize-sealSize)
}

// Seq returns what a record's number adds to its seal.
func Seq(n uint32) uint32 {
	t := &seqParts
	return t[0][byte(n>>24)] ^ t[1][byte(n>>16)] ^ t[2][byte(n>>8)] ^ t[3][byte(n)]
}

// PSNAndVA returns what a PSN and an address add to the ICRC of a WRITE of one record.
func PSNAndVA(psn roce.PSN, va uint64) uint32 {
	t := &psnAndVAParts
	return t[0][byte(psn>>16)] ^ t[1][byte(psn>>8)] ^ t[2][byte(psn)] ^
		t[3][byte(va>>56)] ^ t[4][byte(va>>48)] ^ t[5][byte(va>>40)] ^ t[6][byte(va>>32)] ^
		t[7][byte(va>>24)] ^ t[8][byte(va>>16)] ^ t[9][byte(va>>8)] ^ t[10][byte(va)]
}
