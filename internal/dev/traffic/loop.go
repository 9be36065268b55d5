package traffic

import (
	"encoding/binary"
	"slices"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/store"
)

// loopRecords is more than any block of a history holds, so that no encoder gains from the repeats.
const loopRecords = 1 << 17

// Offsets in a record.
const (
	portAndTimeOffset = 8 // 16 bits of port, then 48 of time
	sealOffset        = store.RecordSize - 4
)

const clockMask = 1<<48 - 1

// Loop repeats a generator's first records with new numbers and times, much faster than a generator makes them.
type Loop struct {
	records []byte
	// start is the switch's time at number 0, and lap the time from a record to its repeat, in ns.
	start, lap uint64
	seals      [256]uint32
}

// NewLoop returns a loop of rate packets a second, from time 0.
func NewLoop(mix Mix, rate float64) *Loop {
	l := &Loop{records: make([]byte, loopRecords*store.RecordSize)}
	g := NewGenerator(mix, rate, 1)
	g.Records(l.records, 0, 0)
	l.lap = uint64(g.now + g.gap)
	return l
}

// StartAt sets the switch's time at number 0.
func (l *Loop) StartAt(switchTime uint64) { l.start = switchTime }

// Records fills records with the sealed records that are numbered from first.
func (l *Loop) Records(records []byte, first uint64, epoch uint32) {
	le := binary.LittleEndian
	for chunk := range slices.Chunk(records, len(l.seals)*store.RecordSize) {
		seals := l.seals[:len(chunk)/store.RecordSize]
		for i := range seals {
			r := (*store.Record)(chunk[i*store.RecordSize:])
			model := (*store.Record)(l.records[first%loopRecords*store.RecordSize:])
			*r = *model
			time := l.start + first/loopRecords*l.lap + model.SwitchTime()
			be.PutUint32(r[:], uint32(first))
			be.PutUint64(r[portAndTimeOffset:], uint64(model.InPort())<<48|time&clockMask)
			le.PutUint32(r[sealOffset:], epoch)
			first++
		}
		icrc.Seals(seals, chunk)
		for i, seal := range seals {
			le.PutUint32(chunk[i*store.RecordSize+sealOffset:], seal)
		}
	}
}
