package summary

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/column"
)

// MaxTotalSize is the most bytes that one total takes, but for its switch's name.
const MaxTotalSize = 40

// The columns of words that totals are stored in, a page at a time.
const (
	ports   = iota // the XOR with the total before
	seconds        // the step from the total before
	packets
	bytes
	maxima // the latency (32 bits) and the queue depth

	columnCount
)

// maxTotals bounds the memory that a malformed file can ask for. Writers stay far below it.
const maxTotals = 1 << 20

var (
	packers   = sync.Pool{New: func() any { return new(column.Packer) }}
	unpackers = sync.Pool{New: func() any { return new(column.Unpacker) }}
)

// The parts of a packed port. Its number is the low 16 bits.
const (
	tapOnlyShift = 16
	kindShift    = 24
	switchShift  = 32
)

type totalKey struct {
	port   uint64
	second int64
}

// TotalsBuilder adds up the totals of blocks. The zero value is ready for use.
type TotalsBuilder struct {
	switches switchList
	sums     map[totalKey]codec.Sums
}

// Add adds a block's totals, whose ports index its switches.
func (b *TotalsBuilder) Add(totals []codec.Total, switches []string) {
	if b.sums == nil {
		b.sums = map[totalKey]codec.Sums{}
	}
	for _, total := range totals {
		port := uint64(total.Number) | uint64(total.Kind)<<kindShift | b.switches.index(switches[total.Switch])<<switchShift
		if total.TapOnly {
			port |= 1 << tapOnlyShift
		}
		key := totalKey{port: port, second: total.Second}
		total.Add(b.sums[key])
		b.sums[key] = total.Sums
	}
}

// Len returns the number of totals.
func (b *TotalsBuilder) Len() int { return len(b.sums) }

// BySwitch returns the totals with all ports of a switch as port 0.
func (b *TotalsBuilder) BySwitch() *TotalsBuilder {
	joined := &TotalsBuilder{switches: b.switches, sums: map[totalKey]codec.Sums{}}
	for key, sums := range b.sums {
		key.port = key.port >> kindShift << kindShift
		sums.Add(joined.sums[key])
		joined.sums[key] = sums
	}
	return joined
}

// Finish returns the totals' bytes.
func (b *TotalsBuilder) Finish() []byte {
	packed := b.switches.appendTo(nil)
	keys := slices.SortedFunc(maps.Keys(b.sums), func(a, b totalKey) int {
		return cmp.Or(cmp.Compare(a.port, b.port), cmp.Compare(a.second, b.second))
	})
	packed = binary.AppendUvarint(packed, uint64(len(keys)))

	packer, _ := packers.Get().(*column.Packer)
	defer packers.Put(packer)
	var last totalKey
	for page := range slices.Chunk(keys, column.MaxLen) {
		var columns [columnCount][]uint64
		for _, key := range page {
			sums := b.sums[key]
			step := key.second - last.second
			columns[ports] = append(columns[ports], key.port^last.port)
			columns[seconds] = append(columns[seconds], uint64(step<<1^step>>63))
			columns[packets] = append(columns[packets], sums.Packets)
			columns[bytes] = append(columns[bytes], sums.Bytes)
			columns[maxima] = append(columns[maxima], uint64(sums.MaxLatency)|uint64(sums.MaxQueue)<<32)
			last = key
		}
		for _, words := range columns {
			packed = packer.AppendWords(packed, words)
		}
	}
	return packed
}

// ReadTotals calls visit with each total in some bytes from Finish, by port and then by second.
// It first tells expect how many there are. The total's Switch is not set.
// After an error, the totals that it gave mean nothing.
func ReadTotals(packed []byte, expect func(count int), visit func(switchName string, total codec.Total)) error {
	u, _ := unpackers.Get().(*column.Unpacker)
	defer unpackers.Put(u)
	u.Start(packed)
	switches := readSwitches(u, len(packed))

	var last totalKey
	count := int(u.Number(maxTotals))
	expect(count)
	for left := count; left > 0; left -= column.MaxLen {
		var columns [columnCount][]uint64
		for k := range columns {
			columns[k] = make([]uint64, min(left, column.MaxLen))
			u.Words(columns[k])
		}
		for i, step := range columns[seconds] {
			last.port ^= columns[ports][i]
			last.second += int64(step>>1 ^ -(step & 1))
			if last.port>>switchShift >= uint64(len(switches)) {
				return column.ErrMalformed
			}
			visit(switches[last.port>>switchShift], codec.Total{
				Port:   codec.Port{Number: uint16(last.port), TapOnly: last.port>>tapOnlyShift&1 != 0, Kind: uint8(last.port >> kindShift)},
				Second: last.second,
				Sums: codec.Sums{
					Packets:    columns[packets][i],
					Bytes:      columns[bytes][i],
					MaxLatency: uint32(columns[maxima][i]),
					MaxQueue:   uint32(columns[maxima][i] >> 32),
				},
			})
		}
	}
	return u.Finish()
}
