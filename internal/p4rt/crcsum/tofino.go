package crcsum

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/store"
)

// AddConstants gives an entry of the streams table the parameters that only
// Tofino's build takes. That chip hashes a record in parts, each without the
// CRC's inversions, and adds these to the sums.
func AddConstants(e p4rt.Entry) {
	frame := Frame(e)
	end := len(frame)
	e.Params["seal_base"] = p4rt.Uint(binary.LittleEndian.Uint32(frame[end-8:]))
	e.Params["icrc_base"] = p4rt.Uint(binary.LittleEndian.Uint32(frame[end-4:]))
	e.Params["va_high"] = p4rt.Uint(e.Params["va"].Uint() >> 32)
	if e.Action == p4src.WriteV2IPv4 {
		const backChecksum = 10 + 8 + 12 + 16 + store.RecordSize + 4 // from the IPv4 checksum to the frame's end
		e.Params["checksum"] = p4rt.Bytes(frame[end-backChecksum:][:2])
	}
}
