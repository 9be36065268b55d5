package recordfile

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/store"
)

// stepColumn is a column whose values seldom repeat, so it has no dictionary. It holds the step from each value to the next.
// TCP's numbers would be up to a third smaller as they are, but zstd would then take a quarter of the export's time.
type stepColumn struct {
	field           *field.Field
	values          []int64
	lowest, highest int64
}

func newStepColumn(f *field.Field) *stepColumn {
	c := &stepColumn{field: f}
	c.reset()
	return c
}

func (c *stepColumn) format() (format.Type, format.Encoding) {
	if c.field.Type == field.Int32 {
		return format.Int32, format.DeltaBinaryPacked // no step wraps, so the pages are the same as with 64 bits
	}
	return format.Int64, format.DeltaBinaryPacked
}

func (c *stepColumn) add(b *store.Batch, known []bool) {
	if c.field.Number != nil {
		c.values = appendNumbers(c.values, c.field, b, known)
		return
	}
	added := extend(&c.values, b.Len())
	c.field.PlacedValues(b, added)
	if c.field.Type == field.Time {
		for i := range added {
			added[i] /= 1e3
		}
	}
}

func (c *stepColumn) encodePage(buffer []byte) ([]byte, error) {
	values := c.values
	c.values = c.values[:0]
	lowest, highest := c.lowest, c.highest
	for _, value := range values {
		lowest = min(lowest, value)
		highest = max(highest, value)
	}
	c.lowest, c.highest = lowest, highest
	return parquet.DeltaBinaryPacked.EncodeInt64(buffer, values)
}

func (c *stepColumn) dictionary() ([]byte, int) { return nil, 0 }

func (c *stepColumn) bounds() (lowest, highest []byte) {
	lowest = binary.LittleEndian.AppendUint64(nil, uint64(c.lowest))
	highest = binary.LittleEndian.AppendUint64(nil, uint64(c.highest))
	if c.field.Type == field.Int32 {
		return lowest[:4], highest[:4]
	}
	return lowest, highest
}

func (c *stepColumn) reset() {
	c.lowest = math.MaxInt64
	c.highest = math.MinInt64
}

// int32Column is a column of numbers with a dictionary.
type int32Column struct {
	indexed
	field  *field.Field
	values []int64 // scratch for add
	// small holds the index plus one of each value up to 65,535, or 0. It grows with the highest value.
	small           []uint16
	large           map[int32]int32 // the indexes of the other values
	lowest, highest int32
}

func newInt32Column(f *field.Field) *int32Column {
	c := &int32Column{field: f, large: map[int32]int32{}}
	c.reset()
	return c
}

func (c *int32Column) format() (format.Type, format.Encoding) {
	return format.Int32, format.RLEDictionary
}

func (c *int32Column) add(b *store.Batch, known []bool) {
	c.values = appendNumbers(c.values[:0], c.field, b, known)
	added := extend(&c.indexes, len(c.values))
	small := c.small
	for i, value := range c.values {
		if uint64(value) < uint64(len(small)) && small[value] != 0 {
			added[i] = int32(small[value]) - 1
			continue
		}
		added[i] = c.indexOfOther(int32(value))
		small = c.small
	}
}

// indexOfOther returns the index of a value that is not in small, and puts it in the dictionary if need be.
func (c *int32Column) indexOfOther(value int32) int32 {
	index, known := c.large[value]
	if known {
		return index
	}
	index = int32(c.entries)
	c.entries++
	c.content = binary.LittleEndian.AppendUint32(c.content, uint32(value))
	c.lowest = min(c.lowest, value)
	c.highest = max(c.highest, value)

	if uint(value) > math.MaxUint16 {
		c.large[value] = index
		return index
	}
	if int(value) >= len(c.small) {
		clear(extend(&c.small, int(value)+1-len(c.small)))
	}
	c.small[value] = uint16(index + 1)
	return index
}

func (c *int32Column) bounds() (lowest, highest []byte) {
	return binary.LittleEndian.AppendUint32(nil, uint32(c.lowest)), binary.LittleEndian.AppendUint32(nil, uint32(c.highest))
}

func (c *int32Column) reset() {
	c.clearDictionary()
	clear(c.small)
	clear(c.large)
	c.lowest = math.MaxInt32
	c.highest = math.MinInt32
}
