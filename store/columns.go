package store

import (
	"encoding/binary"
	"slices"
	"sync"
	"unsafe"

	"github.com/klauspost/compress/s2"

	"github.com/ringtap/ringtap/icrc"
)

// This file reads the records of version 1: columns, which S2 compressed.

// The columns are made of a record's 32-bit words, each in this order:
//
//   - the number and the low word of the time, each as the step from the record before;
//   - the seal XOR the record's CRC, which is the epoch for every whole record;
//   - the words that change from packet to packet;
//   - and last, as one wide column, those that stay the same within a flow, so
//     that one match covers them all.
const (
	derivedColumns = 3 // the two steps and the seal
	narrowColumns  = derivedColumns + len(changingWords)
	flowWidth      = RecordSize - 4*narrowColumns

	offTimeLow = offTime + 2 // the low 32 bits of the time
)

// changingWords are the offsets of the frame's length, the latency, IPv4's length, id and
// checksum, TCP's sequence numbers and checksum, and its two timestamps.
var changingWords = [...]int{4, 20, 28, 32, 36, 72, 76, 84, 92, 96}

// flowWords is the rest of a record, in the order of the wide column.
type flowWords struct {
	inPort  [4]byte  // from offset 8
	outPort [4]byte  // from 16
	queue   [4]byte  // from 24
	ip      [32]byte // from 40, through the ports
	flags   [4]byte  // from 80
	options [4]byte  // from 88
	rest    [24]byte // from 100
}

// columnScratch is what one block needs while it is decoded.
type columnScratch struct {
	columns [plainRecords * RecordSize]byte
	sums    [plainRecords]uint32
}

var columnScratches = sync.Pool{New: func() any { return new(columnScratch) }}

// decodeColumns decodes n records into dst, which it grows.
func decodeColumns(dst, data []byte, n int) ([]byte, error) {
	size, err := s2.DecodedLen(data)
	if err != nil || size != n*RecordSize || n > plainRecords {
		return nil, errBadBlock
	}
	s, _ := columnScratches.Get().(*columnScratch)
	defer columnScratches.Put(s)
	columns, err := s2.Decode(s.columns[:], data)
	if err != nil {
		return nil, errBadBlock
	}
	records := slices.Grow(dst[:0], len(columns))[:len(columns)]
	be := binary.BigEndian
	var seq, time uint32
	for i := range n {
		r := recordAt(records, i)
		flow := flowAt(columns, n, i)
		seq += be.Uint32(columns[4*i:])
		time += be.Uint32(columns[4*(n+i):])
		be.PutUint32(r[offSeq:], seq)
		be.PutUint32(r[offTimeLow:], time)
		*(*[4]byte)(r[offSeal:]) = [4]byte(columns[4*(2*n+i):])

		for c, at := range changingWords {
			*(*[4]byte)(r[at:]) = [4]byte(columns[4*((derivedColumns+c)*n+i):])
		}
		*(*[4]byte)(r[8:]) = flow.inPort
		*(*[4]byte)(r[16:]) = flow.outPort
		*(*[4]byte)(r[24:]) = flow.queue
		*(*[32]byte)(r[40:]) = flow.ip
		*(*[4]byte)(r[80:]) = flow.flags
		*(*[4]byte)(r[88:]) = flow.options
		*(*[24]byte)(r[100:]) = flow.rest
	}

	// Each seal's place now holds the seal XOR the CRC. Another XOR with the CRC leaves the seal.
	icrc.Seals(s.sums[:n], records)
	for i, seal := range s.sums[:n] {
		binary.LittleEndian.PutUint32(recordAt(records, i)[offSeal:], seal)
	}
	return records, nil
}

// flowAt returns record i's part of the wide column, in the columns of n records.
func flowAt(columns []byte, n, i int) *flowWords {
	start := 4*narrowColumns*n + flowWidth*i
	part := (*[unsafe.Sizeof(flowWords{})]byte)(columns[start:])
	return (*flowWords)(unsafe.Pointer(part))
}
