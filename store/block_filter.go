package store

import "github.com/ringtap/ringtap/store/internal/summary"

// This file is a block's own filter, which is much quicker to try than its table of flows.
// It also serves a segment that is still being written, and so has no summary.

const (
	// leastFilteredRecords spares small blocks a filter, which would take much room for each record.
	leastFilteredRecords = 1 << 14
	maxBlockFilterSize   = 16 << 10
)

// blockFilter returns the filter of a block's hashes. It is empty if the block is small, or has too many flows.
func blockFilter(records int, hashes []uint64) []byte {
	size := len(hashes) / 2 // about every other hash is a repeat, which leaves a byte for each of the rest
	if records < leastFilteredRecords || size > min(maxBlockFilterSize, records/2) {
		return nil
	}
	return summary.FilterOf(hashes, size)
}

// Filter reads the block's filter, and none of its records or flows. If it has none, or
// that cannot be read, the filter rules out nothing.
func (b Block) Filter(buffer *BlockBuffer) AddressFilter {
	if b.ref.encoding != encodingFlows || b.Len() < leastFilteredRecords {
		return AddressFilter{}
	}
	start, err := b.readStart(min(int(b.ref.descSize), usualRunsSize+maxBlockFilterSize), &buffer.body)
	if err != nil {
		return AddressFilter{}
	}
	_, rest, _ := cutPart(start)
	packed, _, _ := cutPart(rest)
	filter, _ := summary.ReadFilter(packed)
	return AddressFilter{filter: filter}
}
