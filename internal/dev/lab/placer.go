package lab

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/store"
)

// placerRecords is how many different packets a Placer's records describe. The numbers
// of so many records differ only in the last byte, so one XOR mask renumbers them all.
const placerRecords = 256

// Offsets in a record.
const (
	portAndTimeOffset = 8 // 16 bits of port, then 48 of time
	sealOffset        = store.RecordSize - 4
)

const clockMask = 1<<48 - 1

// zeroCRC is the CRC of a record of zeros. The seal of a XOR b is that of a, XOR the CRC of b, XOR zeroCRC.
var zeroCRC = crc32.ChecksumIEEE(make([]byte, sealOffset))

// Placer puts sealed records in a ring as a NIC would: whole, in order, and past the CPU's cache.
type Placer struct {
	ring    []byte
	records [placerRecords * store.RecordSize]byte     // numbers 0 to 255, at time 0
	mask    [store.RecordSize]byte                     // turns those into the next ones, by XOR
	sourced [placerRecords / 2 * store.RecordSize]byte // on their way from a source
	epoch   uint32
}

// NewPlacer returns a placer of generated traffic's records.
func NewPlacer(ring []byte, epoch uint32) *Placer {
	p := &Placer{ring: ring, epoch: epoch}
	softswitch.NewGenerator(1).Records(p.records[:], 0, 0, epoch)
	return p
}

// Place writes count records from number first on, with the time given.
func (p *Placer) Place(first, count, switchTime uint64) {
	slots := uint64(len(p.ring) / store.RecordSize)
	for count > 0 {
		from := first % placerRecords
		slot := first % slots
		n := min(count, placerRecords-from, slots-slot)
		binary.BigEndian.PutUint32(p.mask[:], uint32(first-from))
		binary.BigEndian.PutUint64(p.mask[portAndTimeOffset:], switchTime&clockMask)
		binary.LittleEndian.PutUint32(p.mask[sealOffset:], crc32.ChecksumIEEE(p.mask[:sealOffset])^zeroCRC)
		host.StreamXOR(p.ring[slot*store.RecordSize:], p.records[from*store.RecordSize:][:n*store.RecordSize], &p.mask)
		first += n
		count -= n
	}
}

// PlaceFrom writes count records of a source, from number first on.
func (p *Placer) PlaceFrom(source softswitch.RecordSource, first, count uint64) {
	var unchanged [store.RecordSize]byte
	slots := uint64(len(p.ring) / store.RecordSize)
	for count > 0 {
		slot := first % slots
		n := min(count, placerRecords/2, slots-slot)
		records := p.sourced[:n*store.RecordSize]
		source(records, first, p.epoch)
		host.StreamXOR(p.ring[slot*store.RecordSize:], records, &unchanged)
		first += n
		count -= n
	}
}

// Record returns what Place must write for a number and a time. It sets the
// fields and seals the record, without Place's mask, and so can check Place.
func (p *Placer) Record(number, switchTime uint64) store.Record {
	r := store.Record(p.records[number%placerRecords*store.RecordSize:])
	binary.BigEndian.PutUint32(r[:], uint32(number))
	binary.BigEndian.PutUint64(r[portAndTimeOffset:], uint64(r.InPort())<<48|switchTime&clockMask)
	r.Seal(p.epoch)
	return r
}
