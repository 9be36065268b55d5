package crcsum

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/store"
)

// Sizes of headers, and the place of the checksum in an IPv4 header.
const (
	ipv4Size = 20
	udpSize  = 8
	bthSize  = 12
	rethSize = vaSize + rkeySize + dmaLengthSize

	offIPv4Checksum  = 10
	ipv4ChecksumSize = 2

	// ipv4PacketSize is the size of a WRITE of one record, from its IPv4 header on.
	ipv4PacketSize = ipv4Size + udpSize + bthSize + rethSize + store.RecordSize + icrcSize
)

// AddConstants gives an entry of the streams table the parameters that only
// Tofino's build takes. That chip hashes a record in parts, each without the
// CRC's inversions, and XORs these constants into the results.
func AddConstants(e p4rt.Entry) {
	frame := Frame(e)
	icrcAt := len(frame) - icrcSize
	sealAt := icrcAt - sealSize
	e.Params["seal_base"] = p4rt.Uint(binary.LittleEndian.Uint32(frame[sealAt:]))
	e.Params["icrc_base"] = p4rt.Uint(binary.LittleEndian.Uint32(frame[icrcAt:]))
	e.Params["va_high"] = p4rt.Uint(e.Params["va"].Uint() >> 32)
	if e.Action == p4src.WriteV2IPv4 {
		packet := frame[len(frame)-ipv4PacketSize:]
		e.Params["checksum"] = p4rt.Bytes(packet[offIPv4Checksum:][:ipv4ChecksumSize])
	}
}
