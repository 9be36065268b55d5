package recordfile

import (
	"bytes"
	"encoding/binary"

	"github.com/parquet-go/parquet-go/format"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/store"
)

// lengthSize is the size of the length that goes before each text in the plain encoding.
const lengthSize = 4

// texts is the part of a column whose dictionary holds text.
type texts struct{ indexed }

func (*texts) format() (format.Type, format.Encoding) { return format.ByteArray, format.RLEDictionary }

// addEntry puts a text in the dictionary, and returns its index.
func (t *texts) addEntry(text []byte) int32 {
	t.content = binary.LittleEndian.AppendUint32(t.content, uint32(len(text)))
	t.content = append(t.content, text...)
	t.entries++
	return int32(t.entries - 1)
}

func (t *texts) bounds() (lowest, highest []byte) {
	for rest := t.content; len(rest) > 0; {
		end := lengthSize + binary.LittleEndian.Uint32(rest)
		text := rest[lengthSize:end]
		if lowest == nil || bytes.Compare(text, lowest) < 0 {
			lowest = text
		}
		if highest == nil || bytes.Compare(text, highest) > 0 {
			highest = text
		}
		rest = rest[end:]
	}
	return bytes.Clone(lowest), bytes.Clone(highest)
}

// textColumn is a column whose value all records of a batch share.
type textColumn struct {
	texts
	field   *field.Field
	indexOf map[string]int32
}

func newTextColumn(f *field.Field) *textColumn {
	return &textColumn{field: f, indexOf: map[string]int32{}}
}

func (c *textColumn) add(b *store.Batch, _ []bool) {
	text := c.field.Text(b)
	index, known := c.indexOf[text]
	if !known {
		index = c.addEntry([]byte(text))
		c.indexOf[text] = index
	}
	added := extend(&c.indexes, b.Len())
	for i := range added {
		added[i] = index
	}
}

func (c *textColumn) reset() {
	c.clearDictionary()
	clear(c.indexOf)
}

// addressColumn is a column of IP addresses. It makes the text of each once in a row group.
type addressColumn struct {
	texts
	field   *field.Field
	indexOf map[field.AddressKey]int32
	// recent holds addresses that came lately, by a quick hash. One that is there needs no search of the map.
	recent [1 << recentBits]recentAddress
	text   []byte // scratch
}

const recentBits = 13

type recentAddress struct {
	key   field.AddressKey
	index int32
}

func newAddressColumn(f *field.Field) *addressColumn {
	return &addressColumn{field: f, indexOf: map[field.AddressKey]int32{}}
}

func (c *addressColumn) add(b *store.Batch, _ []bool) {
	const goldenRatio = 0x9e3779b97f4a7c15
	added := extend(&c.indexes, b.Len())
	for i := range added {
		key := c.field.AddressKey(b.Record(i))
		hash := (key.High*goldenRatio + key.Low) * goldenRatio
		recent := &c.recent[hash>>(64-recentBits)]
		if recent.key != key {
			*recent = recentAddress{key: key, index: c.search(key, b.Record(i))}
		}
		added[i] = recent.index
	}
}

// search returns the index of a record's address, and puts it in the dictionary if need be.
func (c *addressColumn) search(key field.AddressKey, r *store.Record) int32 {
	index, known := c.indexOf[key]
	if known {
		return index
	}
	c.text = c.field.Address(r).AppendTo(c.text[:0])
	index = c.addEntry(c.text)
	c.indexOf[key] = index
	return index
}

func (c *addressColumn) reset() {
	c.clearDictionary()
	clear(c.indexOf)
	clear(c.recent[:])
}
