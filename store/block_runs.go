package store

import (
	"encoding/binary"
	"math"
)

// timeSpan returns the earliest and latest wall time in batches.
func timeSpan(batches []Batch) (from, to int64) {
	from = math.MaxInt64
	to = math.MinInt64
	for i := range batches {
		b := &batches[i]
		gapFrom, gapTo := b.GapSpan()
		from = min(from, gapFrom)
		to = max(to, gapTo)
		for j := range b.Len() {
			t := b.Clock.UnixNano(b.Record(j))
			from = min(from, t)
			to = max(to, t)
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
			b = append(b, 0) // the same name as before
		} else {
			named[run.Epoch] = run.Switch
			b = binary.AppendUvarint(b, uint64(len(run.Switch))+1)
			b = append(b, run.Switch...)
		}

		gapStart := uint64(run.GapStart)
		if run.Gap.Missed() == 0 {
			gapStart = 0
		}
		fields := [...]uint64{
			run.First, uint64(run.Len()),
			run.Gap.Lost, run.Gap.Overrun, run.Gap.Unstored, run.Gap.Skipped, gapStart,
			uint64(run.Clock.Wall), run.Clock.Switch,
		}
		for _, v := range fields {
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

		nameField := next() // the name's length plus one, or 0 for the same name as before
		if nameField > 0 {
			nameLen := nameField - 1
			if nameLen > uint64(len(desc)) {
				return nil, errBadBlock
			}
			named[run.Epoch] = string(desc[:nameLen])
			desc = desc[nameLen:]
		}
		run.Switch = named[run.Epoch]

		run.First = next()
		count := next()
		run.Gap = Gap{Lost: next(), Overrun: next(), Unstored: next(), Skipped: next()}
		run.GapStart = int64(next())
		run.Clock = Clock{Wall: int64(next()), Switch: next()}
		if bad || count > uint64(len(records)/RecordSize) {
			return nil, errBadBlock
		}
		run.Records = records[:count*RecordSize]
		records = records[count*RecordSize:]
		batches = append(batches, run)
	}
	if len(records) != 0 {
		return nil, errBadBlock
	}
	return batches, nil
}
