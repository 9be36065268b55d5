package codec

import (
	"math/bits"
	"math/rand/v2"
)

const (
	// A slot of a rowSet is a row's number, and above it some bits of the row's hash. An empty one is zero.
	numberBits = 17
	numberMask = 1<<numberBits - 1

	// slotsPerRow keeps most searches to one slot.
	slotsPerRow = 4
)

// rowSet numbers distinct rows from 1, in the order that it first sees them.
type rowSet struct {
	// rows has each row at its number. Row 0 is zeros, and is no member.
	rows  []row
	slots []uint32
	// seed keeps senders from choosing flows that collide.
	seed row
}

// reset empties the set, and expects about as many rows as it had.
func (s *rowSet) reset() {
	if s.seed == (row{}) {
		for i := range s.seed {
			s.seed[i] = rand.Uint64()
		}
	}
	s.clearSlots(len(s.rows) + chunkRecords)
	s.rows = zeroed(s.rows, 1)
}

func (s *rowSet) clearSlots(rows int) { s.slots = zeroed(s.slots, 1<<bits.Len(uint(rows*slotsPerRow))) }

// number sets numbers[i] to the number of rows[i], which it adds if need be. There are at most chunkRecords.
func (s *rowSet) number(numbers []uint32, rows []row) {
	count := len(s.rows)
	if (count+len(rows))*slotsPerRow/2 > len(s.slots) {
		s.clearSlots(2 * (count + len(rows)))
		members := s.rows[1:]
		s.rows = s.rows[:1]
		s.add(make([]uint32, len(members)), members) // each lands where it is
	}
	if count+len(rows) > cap(s.rows) {
		s.rows = append(make([]row, 0, min(2*(count+len(rows)), MaxRecords+1)), s.rows...)
	}
	s.add(numbers, rows)
}

// addPortable is number for a set that has room.
func (s *rowSet) addPortable(numbers []uint32, rows []row) {
	for i := range rows {
		r := &rows[i]
		hash := s.hash(r)
		tag := uint32(hash>>32) &^ numberMask
		for at := hash; ; at++ {
			slot := &s.slots[at&uint64(len(s.slots)-1)]
			if *slot == 0 {
				*slot = tag | uint32(len(s.rows))
				s.rows = append(s.rows, *r)
			} else if *slot&^numberMask != tag || !s.rows[*slot&numberMask].equals(r) {
				continue
			}
			numbers[i] = *slot & numberMask
			break
		}
	}
}

func (s *rowSet) hash(r *row) uint64 {
	pair := func(k int) uint64 { return mix(r[k]^s.seed[k], r[k+1]^s.seed[k+1]) }
	return mix(pair(0)+pair(2)+pair(4)+pair(6), golden)
}

// golden is 2^64 divided by the golden ratio, whose multiples spread evenly.
const golden = 0x9e3779b97f4a7c15

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

func (r *row) equals(o *row) bool {
	return (r[0]^o[0])|(r[1]^o[1])|(r[2]^o[2])|(r[3]^o[3])|(r[4]^o[4])|(r[5]^o[5])|(r[6]^o[6])|(r[7]^o[7]) == 0
}
