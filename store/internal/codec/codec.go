// Package codec encodes a block of records by their flows, and gives back the very bytes.
//
// A record is taken apart in three. Its key is the bytes that tell its flow from the others. Its fields
// change from packet to packet, and are stored as their difference from what the flow predicts. Its
// form is all the rest, such as the TTL and the kinds of TCP options, which many flows share. A block
// has each key and each form once.
//
// docs/formats.md gives the layout.
package codec

import (
	"encoding/binary"
	"slices"

	"github.com/ringtap/ringtap/store/internal/column"
)

const (
	// MaxRecords is the most records in a block.
	MaxRecords = column.MaxLen

	recordSize = 128

	// chunkRecords is how many records go through all steps together, so that they stay in the first-level cache.
	chunkRecords = 64
)

// Offsets in a record.
const (
	offNumber    = 0
	offFlags     = 4
	offProto     = 5
	offFrameLen  = 6
	offInPort    = 8 // the time follows, in 48 bits
	offOutPort   = 16
	offLatency   = 20
	offL4Words   = 24 // the queue depth follows, in 24 bits
	offQueueLow  = 26
	offIP        = 28
	offTransport = 68
	offTunnel    = 108 // in records after version 1
	offSeal      = 124
)

var (
	be = binary.BigEndian
	le = binary.LittleEndian
)

type record = [recordSize]byte

// Run is consecutive records of one stream.
type Run struct {
	Len   int
	Epoch uint32
	// First is the low 32 bits of the first record's number.
	First uint32
	// Switch tells the run's switch from the others in the block.
	Switch uint16

	// At the wall time Wall, in ns since the Unix epoch, the switch's clock read Clock. Decoding needs neither.
	Wall  int64
	Clock uint64
}

// The columns of words that have a word for each record. Their parts are listed from the low bits up.
const (
	arrivals  = iota // how many records back the flow's last one is (16 bits), and the time (48)
	delays           // the latency (32), the low bits of the queue depth (16), and the transport checksum (16)
	sequences        // TCP's sequence and acknowledgement numbers (32 each)
	stamps           // TCP's two timestamps (32 each)
	sizes            // the payload's length, the IP id, the window (16 each), the flags (8), and the choices (8)
	oddities         // how the number and the seal differ from what the run says (32 each)

	columnCount
)

// columns holds the fields of a block's records.
type columns struct {
	words [columnCount][]uint64
	// flows and forms number each record's flow and form, from 1.
	flows, forms []uint32
	frameLens    []uint16
}

func (c *columns) resize(n int) {
	for i := range c.words {
		c.words[i] = resized(c.words[i], n)
	}
	c.flows = resized(c.flows, n)
	c.forms = resized(c.forms, n)
	c.frameLens = resized(c.frameLens, n)
}

// resized returns a slice of n elements with any content, in the memory of s if that is enough.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// zeroed is resized with every element zero.
func zeroed[T any](s []T, n int) []T {
	s = resized(s, n)
	clear(s)
	return s
}

// eachChunk calls visit with each chunk of each run. The chunk is the block's records from from up to to.
// Its run is cut down to start with it.
func eachChunk(runs []Run, visit func(run *Run, from, to int)) {
	from := 0
	rest := new(Run)
	for i := range runs {
		for *rest = runs[i]; rest.Len > 0; {
			n := min(rest.Len, chunkRecords)
			visit(rest, from, from+n)
			from += n
			rest.First += uint32(n)
			rest.Len -= n
		}
	}
}

// The zigzag functions map 0, -1, 1, -2 to 0, 1, 2, 3, so that a small step either way has high bytes of zero.

func zigzag16(v uint16) uint16   { return v<<1 ^ uint16(int16(v)>>15) }
func unzigzag16(v uint16) uint16 { return v>>1 ^ -(v & 1) }
func zigzag32(v uint32) uint32   { return v<<1 ^ uint32(int32(v)>>31) }
func unzigzag32(v uint32) uint32 { return v>>1 ^ -(v & 1) }
func zigzag64(v int64) uint64    { return uint64(v<<1 ^ v>>63) }
func unzigzag64(v uint64) int64  { return int64(v>>1 ^ -(v & 1)) }

// oneIf returns 1 or 0, without a branch.
func oneIf(condition bool) uint32 {
	if condition {
		return 1
	}
	return 0
}
