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

// Frame returns the frame that an entry of the streams table makes for a blank
// record, but with PSN 0 and address 0. Its ICRC is the stream's constant.
func Frame(e p4rt.Entry) []byte {
	number := func(name string) uint64 { return e.Params[name].Uint() }
	form, size := roce.V2IPv6, 16
	switch e.Action {
	case p4src.WriteV1:
		form = roce.V1
	case p4src.WriteV2IPv4:
		form, size = roce.V2IPv4, 4
	}
	path := roce.Path{
		Form: form, SrcMAC: roce.MAC(e.Params["src_mac"].Padded(6)), DstMAC: roce.MAC(e.Params["dst_mac"].Padded(6)),
		Tagged: number("tagged") == 1, TCI: uint16(number("tci")), TrafficClass: uint8(number("traffic_class")),
		Src: e.Params["src"].Addr(size), Dst: e.Params["dst"].Addr(size), SrcPort: uint16(number("sport")),
	}
	var blank store.Record
	blank.Seal(uint32(number("epoch")))
	frame := path.AppendWrite(nil, roce.Write{DestQP: uint32(number("qp")), RKey: uint32(number("rkey"))}, blank[:])
	frame[path.BTHOffset()] = byte(number("opcode"))
	end := len(frame) - 4
	return binary.LittleEndian.AppendUint32(frame[:end], icrc.Checksum(form, frame[path.PacketOffset():end]))
}

// Part returns what b adds to the CRC-32 of a message in which after more bytes follow it.
func Part(b []byte, after int) uint32 {
	return ^crc32.Update(crc32.Update(^uint32(0), crc32.IEEETable, b), crc32.IEEETable, make([]byte, after))
}

// tabulate gives t[i] the Part of each value of byte i of a field that after more bytes follow.
func tabulate(t [][256]uint32, after int) {
	for i := range t {
		for bit := 1; bit < 256; bit *= 2 {
			part := Part([]byte{byte(bit)}, after+len(t)-1-i)
			for low := range bit {
				t[i][bit+low] = part ^ t[i][low]
			}
		}
	}
}

// byByte is for the PSN's 3 bytes and the address's 8, and bySeqByte for a record's number.
var byByte, bySeqByte = func() (place [11][256]uint32, seq [4][256]uint32) {
	tabulate(place[:], 8+store.RecordSize) // the rkey and the length come first
	tabulate(seq[:], store.RecordSize-8)
	return place, seq
}()

// Seq returns what a record's number adds to its seal.
func Seq(n uint32) uint32 {
	t := &bySeqByte
	return t[0][byte(n>>24)] ^ t[1][byte(n>>16)] ^ t[2][byte(n>>8)] ^ t[3][byte(n)]
}

// PSNAndVA returns what a PSN and an address add to the ICRC of a WRITE of one record.
func PSNAndVA(psn roce.PSN, va uint64) uint32 {
	t := &byByte
	return t[0][byte(psn>>16)] ^ t[1][byte(psn>>8)] ^ t[2][byte(psn)] ^
		t[3][byte(va>>56)] ^ t[4][byte(va>>48)] ^ t[5][byte(va>>40)] ^ t[6][byte(va>>32)] ^
		t[7][byte(va>>24)] ^ t[8][byte(va>>16)] ^ t[9][byte(va>>8)] ^ t[10][byte(va)]
}
