package store

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/klauspost/crc32"
)

// A segment of the history is a sequence of blocks, each of which can be read
// alone: a header, a description, and data.
const (
	blockMagic      = "RTBK"
	blockHeaderSize = 44

	blockRecords = 8192 // the most records, and the most runs, in a block
	maxBlockPart = 16 << 20
)

type blockKind uint8

const (
	kindRecords blockKind = iota + 1 // described by its runs
	kindLedger                       // described by a ClosedStream in JSON
	kindIndex                        // the last block of a finished segment
)

var errBadBlock = errors.New("its content does not fit its header")

type blockHeader struct {
	kind              blockKind
	encoding          uint8
	descSize, dataLen uint32
	records           uint32
	from, to          int64 // the earliest and latest wall time in the block
	bodyCRC           uint32
}

func (h *blockHeader) size() int64 { return blockHeaderSize + int64(h.descSize) + int64(h.dataLen) }

// put encodes the header of the block at offset. The offset enters the CRC, so
// that a search past damage is not misled by a packet that looks like a header.
func (h *blockHeader) put(b []byte, offset int64) {
	be := binary.BigEndian
	b = append(append(b[:0], blockMagic...), byte(h.kind), h.encoding, 0, 0)
	b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, h.descSize), h.dataLen), h.records)
	b = be.AppendUint64(be.AppendUint64(b, uint64(h.from)), uint64(h.to))
	b = be.AppendUint32(b, h.bodyCRC)
	be.AppendUint32(b, crc32.ChecksumIEEE(b)^uint32(offset))
}

func parseBlockHeader(b []byte, offset int64) (h blockHeader, ok bool) {
	be := binary.BigEndian
	if len(b) < blockHeaderSize || string(b[:4]) != blockMagic || be.Uint32(b[40:]) != crc32.ChecksumIEEE(b[:40])^uint32(offset) {
		return h, false
	}
	h = blockHeader{
		kind: blockKind(b[4]), encoding: b[5],
		descSize: be.Uint32(b[8:]), dataLen: be.Uint32(b[12:]), records: be.Uint32(b[16:]),
		from: int64(be.Uint64(b[20:])), to: int64(be.Uint64(b[28:])), bodyCRC: be.Uint32(b[36:]),
	}
	return h, h.descSize <= maxBlockPart && h.dataLen <= maxBlockPart && h.records <= blockRecords && h.encoding <= encodingColumns
}

// timeSpan returns the earliest and latest wall time in batches.
func timeSpan(batches []Batch) (from, to int64) {
	from, to = math.MaxInt64, math.MinInt64
	for i := range batches {
		b := &batches[i]
		gapFrom, gapTo := b.GapSpan()
		from, to = min(from, gapFrom), max(to, gapTo)
		for j := range b.Len() {
			t := b.Clock.UnixNano(b.Record(j))
			from, to = min(from, t), max(to, t)
		}
	}
	return from, to
}

// appendRuns describes batches whose records follow each other in a block's
// data. A run names its switch only if it is its stream's first in the block.
func appendRuns(b []byte, batches []Batch, named map[uint32]string) []byte {
	clear(named)
	for i := range batches {
		run := &batches[i]
		b = binary.BigEndian.AppendUint32(b, run.Epoch)
		if name, ok := named[run.Epoch]; ok && name == run.Switch {
			b = append(b, 0)
		} else {
			named[run.Epoch] = run.Switch
			b = append(binary.AppendUvarint(b, uint64(len(run.Switch))+1), run.Switch...)
		}
		gapStart := uint64(run.GapStart)
		if run.Gap.Missed() == 0 {
			gapStart = 0
		}
		for _, v := range [...]uint64{
			run.First, uint64(run.Len()), run.Gap.Lost, run.Gap.Overrun, run.Gap.Unstored, run.Gap.Skipped, gapStart,
			uint64(run.Clock.Wall), run.Clock.Switch,
		} {
			b = binary.AppendUvarint(b, v)
		}
	}
	return b
}

// parseRuns is the reverse of appendRuns. The batches share records.
func parseRuns(batches []Batch, desc, records []byte, named map[uint32]string) ([]Batch, error) {
	clear(named)
	bad := false
	next := func() uint64 {
		v, n := binary.Uvarint(desc)
		if n <= 0 {
			bad = true
			return 0
		}
		desc = desc[n:]
		return v
	}
	for len(desc) > 0 {
		if len(desc) < 4 || len(batches) == blockRecords {
			return nil, errBadBlock
		}
		run := Batch{Epoch: binary.BigEndian.Uint32(desc)}
		desc = desc[4:]
		if size := next(); size > 0 {
			if size-1 > uint64(len(desc)) {
				return nil, errBadBlock
			}
			named[run.Epoch], desc = string(desc[:size-1]), desc[size-1:]
		}
		run.Switch, run.First = named[run.Epoch], next()
		count := next()
		run.Gap, run.GapStart = Gap{Lost: next(), Overrun: next(), Unstored: next(), Skipped: next()}, int64(next())
		run.Clock = Clock{Wall: int64(next()), Switch: next()}
		if bad || count > uint64(len(records)/RecordSize) {
			return nil, errBadBlock
		}
		run.Records, records = records[:count*RecordSize], records[count*RecordSize:]
		batches = append(batches, run)
	}
	if len(records) != 0 {
		return nil, errBadBlock
	}
	return batches, nil
}
