package output

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

// This file has the columns that the answers with groups share.

// keyColumns returns a column for each key. A row whose values are nil has none.
func keyColumns[T any](g query.Grouping, values func(*T) []query.Value) (columns []column[T]) {
	for i, key := range g {
		columns = append(columns, column[T]{key.Field.Name, key.Field.Name, func(c *cells, row *T) {
			all := values(row)
			if all == nil {
				c.null()
				return
			}
			c.value(key, all[i])
		}})
	}
	return columns
}

func (c *cells) value(key query.GroupKey, v query.Value) {
	switch {
	case !v.Known:
		c.null()
	case c.format == Table:
		c.word(ValueText(key, v))
	case key.Field.Type == field.Text:
		c.escapedText(v.Text)
	case key.Field.Type == field.Address, key.Field.Type == field.Named:
		c.word(ValueText(key, v))
	default:
		c.number(v.Number)
	}
}

// ValueText writes a value for people.
func ValueText(key query.GroupKey, v query.Value) string {
	switch {
	case !v.Known:
		return "-"
	case key.Field.Type == field.Text:
		return Table.escape(v.Text)
	case key.Prefix:
		return v.Prefix.String()
	case key.Field.Type == field.Address:
		return v.Prefix.Addr().String()
	case key.Field.Type == field.Duration:
		return time.Duration(v.Number).String()
	case key.Field.Type == field.Named:
		return key.Field.Names[v.Number]
	case key.Field == field.Proto:
		return ipproto.Name(uint8(v.Number))
	case key.Field == field.TCPFlags:
		return flagLetters(v.Number)
	}
	return strconv.FormatUint(v.Number, 10)
}

// groupText names a group for people.
func groupText(g query.Grouping, values []query.Value) string {
	var words []string
	for i, key := range g {
		words = append(words, ValueText(key, values[i]))
	}
	return strings.Join(words, " ")
}

// sumColumns returns the columns of a row's sums.
func sumColumns[T any](sums func(*T) *query.Sums) []column[T] {
	return []column[T]{
		{"packets", "packets", func(c *cells, row *T) { c.number(sums(row).Packets) }},
		{"bytes", "bytes", func(c *cells, row *T) { c.number(sums(row).Bytes) }},
	}
}

// droppedColumn returns the column of a row's dropped packets. A table has it only if it is worth its room.
func droppedColumn[T any](sums func(*T) *query.Sums, inTable bool) []column[T] {
	dropped := column[T]{name: "dropped", print: func(c *cells, row *T) { c.number(sums(row).Dropped) }}
	if inTable {
		dropped.heading = dropped.name
	}
	return []column[T]{dropped}
}

// rateColumns returns the columns of the rates that a row's sums make over some time, and of its peaks if they are known.
func rateColumns[T any](sums func(*T) *query.Sums, length func(*T) time.Duration, peaks bool) []column[T] {
	columns := []column[T]{
		{"packets_per_second", "packet-rate", func(c *cells, row *T) { c.rate(sums(row).Packets, length(row), units.Rate) }},
		{"bits_per_second", "rate", func(c *cells, row *T) { c.rate(8*sums(row).Bytes, length(row), units.BitRate) }},
	}
	if !peaks {
		return columns
	}
	return slices.Concat(columns, []column[T]{
		{"max_latency_ns", "latency", func(c *cells, row *T) { c.optionalDuration(sums(row).Latency()) }},
		{"max_queue_depth", "queue", func(c *cells, row *T) { c.optional(sums(row).MaxQueue.Value()) }},
	})
}

// rate prints a count for each second of some time. One instant has no rate.
func (c *cells) rate(count uint64, length time.Duration, forPeople func(float64) string) {
	if length <= time.Nanosecond {
		c.null()
		return
	}
	rate := float64(count) * float64(time.Second) / float64(length)
	if c.format == Table {
		c.word(forPeople(rate))
		return
	}
	c.text = strconv.AppendFloat(c.start(), rate, 'f', -1, 64)
}

// printAll prints rows, and ends the output.
func printAll[T any](p *Printer[T], rows []T, coverage *scan.Coverage) error {
	for i := range rows {
		if err := p.Print(&rows[i]); err != nil {
			return err
		}
	}
	return p.Close(coverage)
}
