// Package column packs columns of bytes, and of 64-bit words that are mostly zeros.
//
// docs/formats.md gives the layout.
package column

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/klauspost/compress/huff0"
)

// MaxLen is the most values in a column.
const MaxLen = 1 << 16

// ErrMalformed is the error for bytes that no Packer made.
var ErrMalformed = errors.New("its content is malformed")

// A column of bytes starts with a varint: its length, and in the low bits how it is packed.
const (
	plain    = iota // the bytes follow
	constant        // one byte follows
	huffman1        // a size follows, then a Huffman table and one stream of codes
	huffman4        // the same with four streams, which decode faster

	packingBits = 2
)

const (
	// leastHuffman is the shortest column that a Huffman table can pay for, and leastHuffman4 that for four streams.
	leastHuffman  = 24
	leastHuffman4 = 1024

	// sampleSize is how many bytes of a longer column are looked at to see whether it is worth coding.
	sampleSize = 512
)

// Packer packs columns. The zero value is ready for use.
type Packer struct {
	// LeastSaving is how many bytes Huffman coding must promise to save on a column to be worth its time.
	LeastSaving int

	huffman huff0.Scratch
	planes  planes
}

// AppendBytes appends a column of up to MaxLen bytes to dst.
func (p *Packer) AppendBytes(dst, column []byte) []byte {
	start := func(packing uint64) []byte {
		return binary.AppendUvarint(dst, uint64(len(column))<<packingBits|packing)
	}
	if isConstant(column) {
		return append(start(constant), column[0])
	}
	if p.worthCoding(column) {
		coded, packing := p.code(column)
		if coded != nil && len(coded)+2 < len(column) {
			return append(binary.AppendUvarint(start(packing), uint64(len(coded))), coded...)
		}
	}
	return append(start(plain), column...)
}

func isConstant(column []byte) bool {
	return len(column) > 1 && string(column[1:]) == string(column[:len(column)-1])
}

// worthCoding judges a long column by a sample. The time that coding takes grows with the length, and so must the saving.
func (p *Packer) worthCoding(column []byte) bool {
	if len(column) < leastHuffman || len(column) <= p.LeastSaving {
		return false
	}
	if len(column) < 2*sampleSize {
		return true
	}
	var counts [256]uint16
	step := len(column) / sampleSize
	for i := range sampleSize {
		counts[column[i*step]]++
	}
	var sum float32
	for _, count := range counts {
		sum += countBits[count]
	}
	bitsEach := (countBits[sampleSize] - sum) / sampleSize
	saving := int((8 - bitsEach) * float32(len(column)) / 8)
	return saving > p.LeastSaving+len(column)/5
}

// countBits holds n log2 n, of which entropy is made.
var countBits = func() (table [sampleSize + 1]float32) {
	for n := 1; n < len(table); n++ {
		table[n] = float32(float64(n) * math.Log2(float64(n)))
	}
	return table
}()

// code returns the column in Huffman codes, or nil if they are no shorter.
func (p *Packer) code(column []byte) (coded []byte, packing uint64) {
	compress := huff0.Compress4X
	packing = huffman4
	if len(column) < leastHuffman4 {
		compress = huff0.Compress1X
		packing = huffman1
	}
	p.huffman.Reuse = huff0.ReusePolicyNone
	coded, _, err := compress(column, &p.huffman)
	if err != nil {
		return nil, plain
	}
	return coded, packing
}

// Unpacker reads columns one after another. After an error it reads nothing more, and Finish returns the error.
type Unpacker struct {
	rest    []byte
	err     error
	huffman huff0.Scratch
	planes  planes
}

// Start makes packed the bytes to read.
func (u *Unpacker) Start(packed []byte) {
	u.rest = packed
	u.err = nil
}

// Finish returns ErrMalformed unless all that was asked for was there, and nothing more is.
func (u *Unpacker) Finish() error {
	if len(u.rest) > 0 {
		u.fail()
	}
	return u.err
}

func (u *Unpacker) fail() {
	u.rest = nil
	u.err = ErrMalformed
}

// Number reads an unsigned varint, which must not exceed most.
func (u *Unpacker) Number(most uint64) uint64 {
	v, size := binary.Uvarint(u.rest)
	if size <= 0 || v > most {
		u.fail()
		return 0
	}
	u.rest = u.rest[size:]
	return v
}

// Take reads n bytes as they are. It returns nil if there are fewer.
func (u *Unpacker) Take(n int) []byte {
	if n > len(u.rest) {
		u.fail()
		return nil
	}
	taken := u.rest[:n]
	u.rest = u.rest[n:]
	return taken
}

// Bytes reads a column of bytes into room, which it must fit, and returns its length.
func (u *Unpacker) Bytes(room []byte) int {
	start := u.Number(uint64(len(room))<<packingBits | huffman4)
	n := int(start >> packingBits)
	column := room[:n:n]
	packing := start & (1<<packingBits - 1)
	switch packing {
	case plain:
		copy(column, u.Take(n))
	case constant:
		for filled := copy(column, u.Take(1)); 0 < filled && filled < n; {
			filled += copy(column[filled:], column[:filled])
		}
	default:
		u.decode(column, packing)
	}
	return n
}

func (u *Unpacker) decode(column []byte, packing uint64) {
	coded := u.Take(int(u.Number(MaxLen)))
	_, coded, err := huff0.ReadTable(coded, &u.huffman)
	if err != nil || len(column) < leastHuffman {
		u.fail()
		return
	}
	var decoded []byte
	if packing == huffman4 {
		decoded, err = u.huffman.Decoder().Decompress4X(column[:0], coded)
	} else {
		decoded, err = u.huffman.Decoder().Decompress1X(column[:0], coded)
	}
	if err != nil || len(decoded) != len(column) {
		u.fail()
	}
}
