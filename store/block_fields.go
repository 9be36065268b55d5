package store

import (
	"encoding/binary"
	"math"
)

// descReader reads a description's fields in turn. After an error it reads zeros.
type descReader struct {
	rest []byte
	err  error
}

func (d *descReader) fail() {
	d.rest = nil
	d.err = errBadBlock
}

func (d *descReader) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *descReader) unsigned() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *descReader) signed() int64 {
	v := d.unsigned()
	return int64(v>>1 ^ -(v & 1))
}

func (d *descReader) count() int {
	v := d.unsigned()
	if v > math.MaxInt32 {
		d.fail()
		return 0
	}
	return int(v)
}

func (d *descReader) epoch() uint32 {
	var b [4]byte
	copy(b[:], d.take(4))
	return binary.BigEndian.Uint32(b[:])
}
