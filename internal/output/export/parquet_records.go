package export

import (
	"context"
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
	runs      []run
	addresses map[netip.Addr]parquet.Value
}

// run is the rows from start up to end, which lie in one partition.
type run struct {
	partition
	start, end int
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
	c.findRuns(batches)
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

func (c *recordColumns) findRuns(batches []store.Batch) {
	c.runs = c.runs[:0]
	row := 0
	for i := range batches {
		b := &batches[i]
		for j := range b.Len() {
			p := partitionOf(b.Clock.UnixNano(b.Record(j))/1e3, b.Switch)
			if row == 0 || p != c.runs[len(c.runs)-1].partition {
				c.runs = append(c.runs, run{partition: p, start: row})
			}
			row++
			c.runs[len(c.runs)-1].end = row
		}
	}
}

// writeTo writes each run to its partition's file.
func (c *recordColumns) writeTo(ctx context.Context, t *table[any]) error {
	for _, r := range c.runs {
		for r.start < r.end {
			f, err := t.file(ctx, r.partition)
			if err != nil {
				return err
			}
			count := min(r.end-r.start, groupRows-f.rows%groupRows)
			if err := c.writeRows(f, r.start, count); err != nil {
				return err
			}
			r.start += count
		}
	}
	return nil
}

// writeRows writes rows that fit the file's row group, and ends that if it is then full.
func (c *recordColumns) writeRows(f *file[any], start, count int) error {
	for number, column := range f.writer.ColumnWriters() {
		if _, err := column.WriteRowValues(c.columns[number][start:][:count]); err != nil {
			return err
		}
	}
	f.rows += count
	if f.rows%groupRows == 0 {
		return f.writer.Flush()
	}
	return nil
}
