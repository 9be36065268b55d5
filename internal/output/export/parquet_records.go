package export

import (
	"encoding/binary"
	"io"
	"net/netip"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/store"
)

// recordFields are the columns of the records table.
var recordFields = append(slices.Clone(field.Columns), field.TimeNanos, field.Stream)

var recordSchema = newRecordSchema()

func newRecordSchema() *parquet.Schema {
	group := parquet.Group{}
	for _, f := range recordFields {
		group[f.Name] = nodeOf(f)
	}
	return parquet.NewSchema("recordRow", recordGroup{group})
}

// nodeOf gives a field its Parquet type. Every integer is signed, and every timestamp in µs, because Spark takes no others.
func nodeOf(f *field.Field) parquet.Node {
	var node parquet.Node
	switch f.Type {
	case field.Int32:
		node = parquet.Int(32)
	case field.Int64, field.Duration:
		node = parquet.Int(64)
	case field.Count:
		node = parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	case field.Time:
		node = parquet.Encoded(parquet.Timestamp(parquet.Microsecond), &parquet.DeltaBinaryPacked)
	case field.Address, field.Text:
		node = parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
	}
	if f.Optional {
		return parquet.Optional(node)
	}
	return node
}

// recordGroup has its columns in the order of recordFields. A plain group sorts them by name.
type recordGroup struct{ parquet.Group }

func (g recordGroup) Fields() []parquet.Field {
	place := func(column parquet.Field) int {
		return slices.IndexFunc(recordFields, func(f *field.Field) bool { return f.Name == column.Name() })
	}
	columns := g.Group.Fields()
	slices.SortFunc(columns, func(a, b parquet.Field) int { return place(a) - place(b) })
	return columns
}

// recordColumns is some records as Parquet's values, column by column.
type recordColumns struct {
	columns   [][]parquet.Value // by recordFields
	addresses map[netip.Addr]parquet.Value
}

// fill replaces the columns with those of the batches' records.
func (c *recordColumns) fill(batches []store.Batch) {
	const mostAddresses = 1 << 16
	if c.addresses == nil || len(c.addresses) > mostAddresses {
		c.addresses = map[netip.Addr]parquet.Value{}
	}
	if c.columns == nil {
		c.columns = make([][]parquet.Value, len(recordFields))
	}

	for number, f := range recordFields {
		values := c.columns[number][:0]
		for i := range batches {
			start := len(values)
			values = slices.Grow(values, batches[i].Len())[:start+batches[i].Len()]
			c.setValues(values[start:], f, &batches[i])
		}
		c.columns[number] = values
	}
}

// setValues sets values to one field of each record of a batch. Each type has a loop
// of its own that stores in place, since a parquet.Value is slow to pass around.
func (c *recordColumns) setValues(values []parquet.Value, f *field.Field, b *store.Batch) {
	switch f.Type {
	case field.Int32, field.Int64, field.Duration:
		setNumbers(values, f, b)
	case field.Count:
		for i := range values {
			values[i] = parquet.Int64Value(f.Placed(b, i))
		}
	case field.Time:
		for i := range values {
			values[i] = parquet.Int64Value(f.Placed(b, i) / 1e3)
		}
	case field.Address:
		for i := range values {
			values[i] = c.addressValue(f.Address(b.Record(i)))
		}
	case field.Text:
		text := parquet.ByteArrayValue([]byte(f.Text(b)))
		for i := range values {
			values[i] = text
		}
	}
}

// setNumbers makes every value an int64. A column of int32 takes its low half.
func setNumbers(values []parquet.Value, f *field.Field, b *store.Batch) {
	small := smallPresentValues()
	for i := range values {
		n, known := f.Number(b.Record(i))
		switch {
		case !known:
			values[i] = parquet.NullValue()
		case n < uint64(len(small)) && f.Optional:
			values[i] = small[n]
		case f.Optional:
			values[i] = presentValue(n)
		default:
			values[i] = parquet.Int64Value(int64(n))
		}
	}
}

// presentValue returns a number of an optional column, with the definition level that says that it is not null.
func presentValue(n uint64) parquet.Value { return parquet.Int64Value(int64(n)).Level(0, 1, 0) }

// smallPresentValues holds presentValue of each 16-bit number, because setting a level is slow.
var smallPresentValues = sync.OnceValue(func() []parquet.Value {
	values := make([]parquet.Value, 1<<16)
	for n := range values {
		values[n] = presentValue(uint64(n))
	}
	return values
})

func (c *recordColumns) addressValue(addr netip.Addr) parquet.Value {
	value, known := c.addresses[addr]
	if !known {
		value = parquet.ByteArrayValue(addr.AppendTo(nil))
		c.addresses[addr] = value
	}
	return value
}

// recordFormat is the format of the records table. It takes a batch at a time.
type recordFormat struct{}

func (recordFormat) count(b store.Batch) int { return b.Len() }

func (recordFormat) newWriter(out io.Writer) rowWriter[store.Batch] { return newRecordWriter(out) }

// spooledBatch comes before the records of a batch in a spool.
type spooledBatch struct {
	Epoch, Count uint32
	First        uint64
	Clock        store.Clock
}

func (recordFormat) marshal(data []byte, b store.Batch) ([]byte, error) {
	header := spooledBatch{Epoch: b.Epoch, Count: uint32(b.Len()), First: b.First, Clock: b.Clock}
	data, err := binary.Append(data, binary.LittleEndian, &header)
	return append(data, b.Records...), err
}

func (recordFormat) unmarshal(data []byte, p partition, visit func(store.Batch) error) error {
	var header spooledBatch
	for len(data) > 0 {
		start, err := binary.Decode(data, binary.LittleEndian, &header)
		if err != nil {
			return err
		}
		end := start + int(header.Count)*store.RecordSize
		b := store.Batch{Switch: p.switchName, Epoch: header.Epoch, First: header.First, Clock: header.Clock, Records: data[start:end]}
		if err := visit(b); err != nil {
			return err
		}
		data = data[end:]
	}
	return nil
}

// recordWriter writes one file of the records table.
type recordWriter struct {
	writer *parquet.GenericWriter[any]
	values recordColumns
	rows   int
}

func newRecordWriter(out io.Writer) *recordWriter {
	return &recordWriter{writer: parquet.NewGenericWriter[any](out, recordSchema, parquet.Compression(&parquet.Zstd))}
}

func (w *recordWriter) write(b store.Batch) error {
	const mostRows = 1024
	for b.Len() > 0 {
		count := min(b.Len(), mostRows, groupRows-w.rows%groupRows)
		w.values.fill([]store.Batch{b.Slice(0, count)})
		for number, column := range w.writer.ColumnWriters() {
			if _, err := column.WriteRowValues(w.values.columns[number]); err != nil {
				return err
			}
		}
		w.rows += count
		if w.rows%groupRows == 0 {
			if err := w.writer.Flush(); err != nil {
				return err
			}
		}
		b = b.Slice(count, b.Len())
	}
	return nil
}

func (w *recordWriter) close() error { return w.writer.Close() }
