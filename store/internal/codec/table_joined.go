package codec

import (
	"slices"
	"unsafe"

	"github.com/ringtap/ringtap/store/internal/column"
)

// This file joins the tables of many blocks into one of the same layout.

// maxKeptFlows is the most flows that a Block keeps for joining. A block with more is of a flood, whose flows do not repeat.
const maxKeptFlows = 1 << 14

// Flows is a block's flows, before they are packed.
type Flows struct {
	keys []row
	// sums has no maxima, and the sums of the seconds have.
	sums    []Sums
	seconds []flowSecond
}

// Len returns the number of flows. It is 0 if there were more than maxKeptFlows.
func (f *Flows) Len() int { return len(f.keys) }

// Seconds returns the number of seconds in which the block has records. It is 0 if those or the flows were too many.
func (f *Flows) Seconds() int { return len(f.seconds) }

// Second returns one of those seconds, counted from the Unix epoch.
func (f *Flows) Second(i int) int64 { return f.seconds[i].start / oneSecond }

// Size returns the bytes of memory that f holds.
func (f *Flows) Size() int {
	sums := cap(f.sums)
	for _, second := range f.seconds[:cap(f.seconds)] {
		sums += cap(second.sums)
	}
	return cap(f.keys)*int(unsafe.Sizeof(row{})) + sums*int(unsafe.Sizeof(Sums{}))
}

// set copies the keys and the sums, and keeps the seconds.
func (f *Flows) set(keys []row, sums []Sums, seconds []flowSecond) {
	f.keys = f.keys[:0]
	f.sums = f.sums[:0]
	f.seconds = seconds
	if len(keys) <= maxKeptFlows {
		f.keys = append(f.keys, keys...)
		f.sums = append(f.sums, sums...)
	}
}

// JoinedTable adds up the flows of blocks. The zero value is ready for use.
type JoinedTable struct {
	keys rowSet
	sums []Sums
}

// Len returns the number of flows.
func (t *JoinedTable) Len() int { return len(t.sums) }

// Add adds a block's flows, and gives each the switch index that switches has for its own.
// The table must have room for them all: it holds up to MaxRecords.
func (t *JoinedTable) Add(f *Flows, switches []uint16) { t.add(f.keys, f.sums, switches) }

// AddSecond is Add for what the flows had in one of their Seconds.
func (t *JoinedTable) AddSecond(f *Flows, i int, switches []uint16) {
	t.add(f.keys, f.seconds[i].sums[1:], switches)
}

// add adds the first keys, one for each of the sums. It leaves out those that have no packets.
func (t *JoinedTable) add(keys []row, sums []Sums, switches []uint16) {
	if t.Len() == 0 {
		t.keys.reset()
	}
	var used [chunkRecords]row
	var places, numbers [chunkRecords]uint32
	for some := range slices.Chunk(sums, chunkRecords) {
		count := 0
		for i := range some {
			used[count] = keys[i]
			used[count].setSwitch(switches[keys[i].switchIndex()])
			places[count] = uint32(i)
			count += int(oneIf(some[i].Packets > 0))
		}
		t.keys.number(numbers[:count], used[:count])
		t.sums = append(t.sums, make([]Sums, len(t.keys.rows)-1-len(t.sums))...)
		for i, number := range numbers[:count] {
			t.sums[number-1].Add(some[places[i]])
		}
		keys = keys[len(some):]
	}
}

// A flow's maxima are a word: its highest latency, and above that its highest queue depth.
const maxQueueShift = 32

// AppendMaxima appends a column of the flows' maxima to dst.
func (t *JoinedTable) AppendMaxima(dst []byte, p *column.Packer) []byte {
	words := make([]uint64, t.Len())
	for i, s := range t.sums {
		words[i] = uint64(s.MaxLatency) | uint64(s.MaxQueue)<<maxQueueShift
	}
	return p.AppendWords(dst, words)
}

// ReadMaxima gives the table that the decoder has just read the maxima that AppendMaxima packed.
func (d *Decoder) ReadMaxima(packed []byte) error {
	d.table.maxima = resized(d.table.maxima, d.table.Len())
	d.unpacker.Start(packed)
	d.unpacker.Words(d.table.maxima)
	return d.unpacker.Finish()
}

// Maxima returns those of flow i, as Sums has them, after ReadMaxima.
func (t *Table) Maxima(i int) (latency, queue uint32) {
	return uint32(t.maxima[i]), uint32(t.maxima[i] >> maxQueueShift)
}

// Flush appends the table to dst, and empties it. It must not be empty before.
func (t *JoinedTable) Flush(dst []byte, p *column.Packer) []byte {
	w := new(tableWriter)
	w.chooseModels(t.keys.rows, nil)
	dst = w.appendTo(dst, p, t.sums)
	t.sums = t.sums[:0]
	return dst
}
