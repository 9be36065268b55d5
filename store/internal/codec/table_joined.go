package codec

import (
	"slices"

	"github.com/ringtap/ringtap/store/internal/column"
)

// This file joins the tables of many blocks into one of the same layout.

// maxKeptFlows is the most flows that a Block keeps for joining. A block with more is of a flood, whose flows do not repeat.
const maxKeptFlows = 1 << 14

// Flows is a block's flows, before they are packed.
type Flows struct {
	keys []row
	sums []flowSums
}

type flowSums struct{ packets, bytes uint64 }

// Len returns the number of flows. It is 0 if there were more than maxKeptFlows.
func (f *Flows) Len() int { return len(f.keys) }

// Size returns the bytes of memory that f holds.
func (f *Flows) Size() int { return 64*cap(f.keys) + 16*cap(f.sums) }

func (f *Flows) set(keys []row, sums []flowSums) {
	f.keys = f.keys[:0]
	f.sums = f.sums[:0]
	if len(keys) <= maxKeptFlows {
		f.keys = append(f.keys, keys...)
		f.sums = append(f.sums, sums...)
	}
}

// JoinedTable adds up the flows of blocks. The zero value is ready for use.
type JoinedTable struct {
	keys rowSet
	sums []flowSums
}

// Len returns the number of flows.
func (t *JoinedTable) Len() int { return len(t.sums) }

// Add adds a block's flows, and gives each the switch index that switches has for its own.
// The table must have room for them all: it holds up to MaxRecords.
func (t *JoinedTable) Add(f *Flows, switches []uint16) {
	if t.Len() == 0 {
		t.keys.reset()
	}
	var keyRoom [chunkRecords]row
	var numbers [chunkRecords]uint32
	sums := f.sums
	for some := range slices.Chunk(f.keys, chunkRecords) {
		keys := keyRoom[:copy(keyRoom[:], some)]
		for i := range keys {
			keys[i].setSwitch(switches[keys[i].switchIndex()])
		}
		t.keys.number(numbers[:len(keys)], keys)
		t.sums = append(t.sums, make([]flowSums, len(t.keys.rows)-1-len(t.sums))...)
		for i, number := range numbers[:len(keys)] {
			t.sums[number-1].packets += sums[i].packets
			t.sums[number-1].bytes += sums[i].bytes
		}
		sums = sums[len(keys):]
	}
}

// Flush appends the table to dst, and empties it. It must not be empty before.
func (t *JoinedTable) Flush(dst []byte, p *column.Packer) []byte {
	w := new(tableWriter)
	w.chooseModels(t.keys.rows, nil)
	dst = w.appendTo(dst, p, t.sums)
	t.sums = t.sums[:0]
	return dst
}
