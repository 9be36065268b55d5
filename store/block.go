package store

import (
	"encoding/binary"
	"errors"

	"github.com/klauspost/crc32"

	"github.com/ringtap/ringtap/store/internal/codec"
)

// A segment of the history is a sequence of blocks, each of which can be read
// alone: a header, a description, and data.
const (
	blockMagic      = "RTBK"
	blockHeaderSize = 44

	blockRuns    = 8192     // the most runs in a block
	plainRecords = 8192     // the most records in a block that is not encoded by flows
	maxBlockPart = 16 << 20 // the most bytes in a description, and in data
)

type blockKind uint8

const (
	kindRecords blockKind = iota + 1 // described by its runs
	kindLedger                       // described by a ClosedStream in JSON
	kindIndex                        // the last block of a finished segment
	kindTotals                       // this and the rest are a finished segment's summary
	kindFilter
	kindOutline
	kindSwitchTotals
	kindFlows
	kindFlowSeconds

	lastKind = kindFlowSeconds
)

// The encodings of a block of records. The first two are those of version 1, and are only read.
const (
	encodingOldPlain = iota
	encodingColumns
	encodingFlows
	encodingPlain
)

var errBadBlock = errors.New("its content does not fit its header")

type blockHeader struct {
	kind     blockKind
	encoding uint8
	origin   Origin // of its segment
	descSize uint32
	dataSize uint32
	records  uint32
	from, to int64 // the earliest and latest wall time in the block
	bodyCRC  uint32
}

func (h *blockHeader) size() int64 { return blockHeaderSize + int64(h.descSize) + int64(h.dataSize) }

// overlaps reports whether any of the block's time span lies between from and to.
func (h *blockHeader) overlaps(from, to int64) bool { return h.to >= from && h.from <= to }

// splitBody checks a block's body, and returns its parts.
func (h *blockHeader) splitBody(body []byte) (desc, data []byte, err error) {
	if crc32.ChecksumIEEE(body) != h.bodyCRC {
		return nil, nil, errChecksum
	}
	return body[:h.descSize], body[h.descSize:], nil
}

// appendTo encodes the header of the block at offset. The offset enters the CRC, so
// that a search past damage is not misled by a packet that looks like a header.
func (h *blockHeader) appendTo(b []byte, offset int64) []byte {
	be := binary.BigEndian
	start := len(b)
	b = append(b, blockMagic...)
	b = append(b, byte(h.kind), h.encoding, byte(h.origin), 0)
	b = be.AppendUint32(b, h.descSize)
	b = be.AppendUint32(b, h.dataSize)
	b = be.AppendUint32(b, h.records)
	b = be.AppendUint64(b, uint64(h.from))
	b = be.AppendUint64(b, uint64(h.to))
	b = be.AppendUint32(b, h.bodyCRC)
	return be.AppendUint32(b, crc32.ChecksumIEEE(b[start:])^uint32(offset))
}

// parseBlockHeader is the reverse of appendTo. It reports whether b starts with a sound header for that offset.
func parseBlockHeader(b []byte, offset int64) (h blockHeader, ok bool) {
	be := binary.BigEndian
	if len(b) < blockHeaderSize || string(b[:4]) != blockMagic {
		return h, false
	}
	if be.Uint32(b[40:]) != crc32.ChecksumIEEE(b[:40])^uint32(offset) {
		return h, false
	}

	h = blockHeader{
		kind:     blockKind(b[4]),
		encoding: b[5],
		origin:   Origin(b[6]),
		descSize: be.Uint32(b[8:]),
		dataSize: be.Uint32(b[12:]),
		records:  be.Uint32(b[16:]),
		from:     int64(be.Uint64(b[20:])),
		to:       int64(be.Uint64(b[28:])),
		bodyCRC:  be.Uint32(b[36:]),
	}
	mostRecords := uint32(plainRecords)
	if h.encoding == encodingFlows {
		mostRecords = codec.MaxRecords
	}
	withinLimits := h.descSize <= maxBlockPart && h.dataSize <= maxBlockPart && h.records <= mostRecords
	return h, withinLimits && h.encoding <= encodingPlain
}
