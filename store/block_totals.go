package store

import (
	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/summary"
)

// This file is a block's own totals. They serve a segment that is still being written, and so has no summary.

// leastTotalledRecords spares small blocks their totals, which would take much room for each record.
const leastTotalledRecords = 1 << 10

// blockTotals packs the totals of a block, with all ports of a switch as port 0. It returns nil if the block is small or slow.
func blockTotals(records int, totals []codec.Total, switches []string) []byte {
	const recordsPerTotal = 64
	if records < leastTotalledRecords {
		return nil
	}
	var builder summary.TotalsBuilder
	for _, total := range totals {
		total.Port = codec.Port{Switch: total.Switch, Kind: total.Kind}
		builder.Add([]codec.Total{total}, switches)
	}
	if builder.Len() > records/recordsPerTotal {
		return nil
	}
	return builder.Finish()
}

// SwitchTotals is Segment.SwitchTotals for one block, and decodes none of its records or flows.
// If the block has no totals, or they cannot be read, ok is false.
func (b Block) SwitchTotals(buffer *BlockBuffer) (totals []PortTotal, ok bool) {
	if b.ref.encoding != encodingFlows || b.Len() < leastTotalledRecords {
		return nil, false
	}
	desc, err := b.readStart(int(b.ref.descSize), &buffer.body)
	if err != nil {
		return nil, false
	}
	const partsBefore = 3
	packed, _, err := cutPart(skipParts(desc, partsBefore))
	if err != nil {
		return nil, false
	}
	totals, err = parseTotals(packed)
	return totals, err == nil
}
