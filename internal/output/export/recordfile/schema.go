package recordfile

import (
	"bytes"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ringtap/ringtap/internal/query/field"
)

// fields are the file's columns. time_ns and stream stay where the first release put them, before ttl.
var fields = func() []*field.Field {
	released := slices.Index(field.Columns, field.TTL)
	return slices.Concat(
		field.Columns[:released], []*field.Field{field.TimeNanos, field.Stream},
		field.Columns[released:], []*field.Field{field.TCPDigest})
}()

// emptyFooter returns the footer of a file that has the schema and no rows. The library makes it.
var emptyFooter = sync.OnceValues(func() (*format.FileMetaData, error) {
	group := parquet.Group{}
	for _, f := range fields {
		group[f.Name] = nodeOf(f)
	}
	var empty bytes.Buffer
	if err := parquet.NewGenericWriter[any](&empty, parquet.NewSchema("recordRow", orderedGroup{group})).Close(); err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(bytes.NewReader(empty.Bytes()), int64(empty.Len()))
	if err != nil {
		return nil, err
	}
	return file.Metadata(), nil
})

// nodeOf gives a field its Parquet type. Every integer is signed, and every timestamp in µs, because Spark takes no others.
func nodeOf(f *field.Field) parquet.Node {
	var node parquet.Node
	switch f.Type {
	case field.Int32:
		node = parquet.Int(32)
	case field.Int64, field.Duration, field.Count:
		node = parquet.Int(64)
	case field.Time:
		node = parquet.Timestamp(parquet.Microsecond)
	case field.Address, field.Text:
		node = parquet.String()
	}
	if f.Optional {
		return parquet.Optional(node)
	}
	return node
}

// orderedGroup has its columns in the order of fields. A plain group sorts them by name.
type orderedGroup struct{ parquet.Group }

func (g orderedGroup) Fields() []parquet.Field {
	place := func(column parquet.Field) int {
		return slices.IndexFunc(fields, func(f *field.Field) bool { return f.Name == column.Name() })
	}
	columns := g.Group.Fields()
	slices.SortFunc(columns, func(a, b parquet.Field) int { return place(a) - place(b) })
	return columns
}
