package query

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Format is a way to print rows.
type Format string

// The formats. JSON is one object that holds a list of the rows.
const (
	Table Format = "table"
	JSONL Format = "jsonl"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// ParseFormat reads a format's name.
func ParseFormat(s string) (Format, error) {
	switch f := Format(strings.ToLower(s)); f {
	case Table, JSONL, CSV, JSON:
		return f, nil
	}
	return "", fmt.Errorf("%q is not a format: use table, jsonl, csv or json", s)
}

// tableRows is how many rows of a table are aligned together.
const tableRows = 1000

// rows prints rows cell by cell, and allocates nothing for JSON and CSV.
type rows struct {
	format  Format
	out     *bufio.Writer
	table   *tabwriter.Writer
	before  []string // what comes before each cell
	head    string
	line    []byte
	cell    int
	count   int
	text    string // the last text, and as the format writes it
	escaped string
	second  int64 // the last time's second, and its text
	stamp   []byte
}

// newRows prints nothing until the first row or the close. name is the key of JSON's list.
func newRows(w io.Writer, format Format, name string, columns []string) *rows {
	r := &rows{format: format, out: bufio.NewWriterSize(w, 256<<10), before: make([]string, len(columns))}
	separator := ","
	switch format {
	case Table:
		r.table, separator = tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0), "\t"
		r.head = strings.ToUpper(strings.Join(columns, separator)) + "\n"
	case CSV:
		r.head = strings.Join(columns, separator) + "\n"
	case JSON:
		r.head = `{"` + name + `":[` + "\n"
	default:
	}
	for i, column := range columns {
		if i > 0 {
			r.before[i] = separator
		} else if r.isJSON() {
			r.before[i] = "{"
		}
		if r.isJSON() {
			r.before[i] += `"` + column + `":`
		}
	}
	r.line = append(r.line, r.head...)
	return r
}

func (r *rows) isJSON() bool { return r.format == JSON || r.format == JSONL }

func (r *rows) next() []byte {
	r.cell++
	return append(r.line, r.before[r.cell-1]...)
}

func (r *rows) quote(b []byte) []byte {
	if r.isJSON() {
		return append(b, '"')
	}
	return b
}

func (r *rows) null() {
	if r.line = r.next(); r.isJSON() {
		r.line = append(r.line, "null"...)
	} else if r.format == Table {
		r.line = append(r.line, '-')
	}
}

func (r *rows) uint(n uint64) { r.line = strconv.AppendUint(r.next(), n, 10) }

func (r *rows) uintIf(n uint64, known bool) {
	if known {
		r.uint(n)
	} else {
		r.null()
	}
}

// duration prints ns for programs.
func (r *rows) duration(d time.Duration) {
	if r.format == Table {
		r.word(d.String())
	} else {
		r.uint(uint64(d))
	}
}

func (r *rows) json(v any) {
	text, _ := json.Marshal(v) // only plain values come here
	r.line = append(r.next(), text...)
}

// word prints text of our own, which needs no escaping.
func (r *rows) word(s string) { r.line = r.quote(append(r.quote(r.next()), s...)) }

func (r *rows) addr(a netip.Addr) { r.line = r.quote(a.AppendTo(r.quote(r.next()))) }

// time prints RFC 3339 in UTC, always with nine digits after the point.
func (r *rows) time(unixNano int64) {
	t := time.Unix(0, unixNano).UTC()
	if r.stamp == nil || t.Unix() != r.second {
		r.second, r.stamp = t.Unix(), t.AppendFormat(r.stamp[:0], "2006-01-02T15:04:05")
	}
	b := append(r.quote(r.next()), r.stamp...)
	point := len(b)
	b = strconv.AppendInt(b, 1e9+int64(t.Nanosecond()), 10)
	b[point] = '.'
	r.line = r.quote(append(b, 'Z'))
}

// userText prints text that a user chose, so that it stays text wherever it is read.
func (r *rows) userText(s string) {
	if s != r.text || r.escaped == "" {
		r.text, r.escaped = s, escape(s, r.format)
	}
	r.line = append(r.next(), r.escaped...)
}

func escape(s string, format Format) string {
	switch format {
	case Table:
		if quoted := strconv.Quote(s); quoted != `"`+s+`"` {
			return quoted
		}
	case CSV:
		if strings.IndexAny(strings.TrimLeft(s, " "), "=+-@\t\r") == 0 {
			s = "'" + s // a spreadsheet would run it as a formula
		}
		if strings.ContainsAny(s, ",;\"\r\n") {
			return `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
		}
	default:
		quoted, _ := json.Marshal(s) // a string always encodes
		return string(quoted)
	}
	return s
}

// end ends a row.
func (r *rows) end() (err error) {
	if r.isJSON() {
		r.line = append(r.line, '}')
	}
	r.line, r.cell = append(r.line, '\n'), 0
	if r.count++; r.out == nil {
		return nil
	} else if r.table == nil {
		_, err = r.out.Write(r.line)
	} else if _, err = r.table.Write(r.line); err == nil && r.count%tableRows == 0 {
		err = r.table.Flush()
	}
	if r.line = r.line[:0]; r.format == JSON {
		r.line = append(r.line, ',')
	}
	return err
}

// gatherer returns rows of the same kind that stay in memory until take has them. It is for JSONL and CSV.
func (r *rows) gatherer() *rows { return &rows{format: r.format, before: r.before} }

func (r *rows) take(gathered *rows) (err error) {
	if gathered.count > 0 {
		_, _ = r.out.Write(r.line) // the head, before the first row; out keeps the error
		_, err = r.out.Write(gathered.line)
		r.line, r.count = r.line[:0], r.count+gathered.count
	}
	gathered.line, gathered.count = gathered.line[:0], 0
	return err
}

// flush sends the rows so far on their way.
func (r *rows) flush() error {
	if r.table != nil {
		_ = r.table.Flush() // out keeps the error
	}
	return r.out.Flush()
}

// close ends the output. A JSON object gets the coverage, which may be nil.
func (r *rows) close(c *Coverage) error {
	if r.count == 0 && r.table == nil {
		_, _ = r.out.WriteString(r.head) // out keeps the error
	}
	if r.format == JSON {
		text, _ := json.Marshal(c) // it has only numbers
		_, _ = fmt.Fprintf(r.out, "],\"coverage\":%s}\n", text)
	}
	return r.flush()
}
