package output

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// tableRows is how many rows of a table are aligned together.
const tableRows = 1000

// rows writes rows, with what a format has before and after them.
type rows struct {
	cells
	out   *bufio.Writer // it keeps its first error, so only the last write of a series is checked
	table *tabwriter.Writer
	head  string
	count int
}

// newRows writes nothing until the first row or the end. listName is the key of JSON's list.
func newRows(w io.Writer, format Format, listName string, columns []string) *rows {
	r := &rows{cells: newCells(format, columns), out: bufio.NewWriterSize(w, 256<<10)}
	switch format {
	case Table:
		r.table = tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
		r.head = strings.ToUpper(strings.Join(columns, "\t")) + "\n"
	case CSV:
		r.head = strings.Join(columns, ",") + "\n"
	case JSON:
		r.head = `{"` + listName + `":[` + "\n"
	}
	r.text = append(r.text, r.head...)
	return r
}

// writeRow ends the row whose cells have been given, and writes it.
func (r *rows) writeRow() error {
	r.endRow()
	r.count++
	row := r.text
	if r.table == nil {
		_, err := r.out.Write(row)
		r.text = row[:0]
		if r.format == JSON {
			r.text = append(r.text, ',')
		}
		return err
	}

	r.text = row[:0]
	if _, err := r.table.Write(row); err != nil {
		return err
	}
	if r.count%tableRows == 0 {
		return r.table.Flush()
	}
	return nil
}

// writeEncoded writes whole rows of JSONL or CSV that other cells have made.
func (r *rows) writeEncoded(encoded []byte) error {
	if len(encoded) == 0 {
		return nil
	}
	_, _ = r.out.Write(r.text) // the head, if this is the first row
	r.text = r.text[:0]
	r.count++
	_, err := r.out.Write(encoded)
	return err
}

// flush sends the rows so far on their way.
func (r *rows) flush() error {
	if r.table != nil {
		_ = r.table.Flush()
	}
	return r.out.Flush()
}

// finish ends the output. A JSON object gets the coverage, which may be nil.
func (r *rows) finish(coverage any) error {
	if r.count == 0 && r.table == nil {
		_, _ = r.out.WriteString(r.head)
	}
	if r.format == JSON {
		encoded, _ := json.Marshal(coverage) // it has only numbers
		_, _ = fmt.Fprintf(r.out, "],\"coverage\":%s}\n", encoded)
	}
	return r.flush()
}

// column is one column of an answer whose rows are Ts. A column may be for people, for programs, or for both.
type column[T any] struct {
	name    string // in JSON and CSV, or empty
	heading string // in a table, or empty
	print   func(*cells, *T)
}

// Printer prints an answer whose rows are Ts. It must be closed.
type Printer[T any] struct {
	rows    *rows
	columns []column[T]
}

func newPrinter[T any](w io.Writer, format Format, listName string, all []column[T]) *Printer[T] {
	p := new(Printer[T])
	var names []string
	for _, c := range all {
		name := c.name
		if format == Table {
			name = c.heading
		}
		if name != "" {
			names = append(names, name)
			p.columns = append(p.columns, c)
		}
	}
	p.rows = newRows(w, format, listName, names)
	return p
}

// Print prints a row.
func (p *Printer[T]) Print(row *T) error {
	for i := range p.columns {
		p.columns[i].print(&p.rows.cells, row)
	}
	return p.rows.writeRow()
}

// Close ends the output. A JSON object gets the coverage.
func (p *Printer[T]) Close(coverage *scan.Coverage) error { return p.rows.finish(coverage) }
