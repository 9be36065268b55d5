package recordfile

import (
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/rle"
)

// indexed is the part of a column that keeps each distinct value once, and for each row that value's index.
type indexed struct {
	content []byte // the distinct values, in the plain encoding
	entries int
	indexes []int32 // of the next page
}

func (d *indexed) dictionary() (content []byte, entries int) { return d.content, d.entries }

func (d *indexed) clearDictionary() {
	d.content = d.content[:0]
	d.entries = 0
}

func (d *indexed) encodePage(buffer []byte) ([]byte, error) {
	// No index straddles a byte that it could fit in, so that zstd sees repeats as such.
	width := 1
	for width < bits.Len(uint(max(d.entries-1, 0))) {
		width *= 2
	}
	encoding := rle.Encoding{BitWidth: width}
	runs, err := encoding.EncodeInt32(buffer, d.indexes)
	d.indexes = d.indexes[:0]
	return slices.Insert(runs, 0, byte(width)), err
}
