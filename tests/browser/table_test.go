package browser

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// cell is what a table shows, and the exact figure or time behind that, if there is one.
type cell struct{ Text, Value string }

// row has a table's cells by the names of their columns.
type row map[string]cell

func (p page) table(label string) []row {
	p.Helper()
	return await[[]row](p, `(label) => {
		const table = document.querySelector('table[aria-label="' + label + '"]');
		const exact = (td) => td.querySelector("data")?.value ?? td.querySelector("time")?.dateTime ?? "";
		const cells = (tr) => [...tr.cells].map((td) => [td.dataset.column, { Text: td.textContent, Value: exact(td) }]);
		return table && [...table.tBodies[0].rows].map((tr) => Object.fromEntries(cells(tr)));
	}`, label)
}

// command returns the command line of a name that the page shows first.
func (p page) command(name string) string {
	p.Helper()
	return p.see(".command code", "collector "+name+" ")
}

// sameAsCommand runs a command that the page shows, and compares every figure of a table with its output. It returns the table.
func (p page) sameAsCommand(label, command, list string) []row {
	p.Helper()
	shown := p.table(label)
	printed := rowsOf(p.T, p.command(command), list)
	if len(shown) != len(printed) || len(shown) == 0 {
		p.Fatalf("%s has %d rows, and the command prints %d", label, len(shown), len(printed))
	}

	var got, want []string
	for i := range shown {
		columns := slices.DeleteFunc(slices.Sorted(maps.Keys(shown[i])), func(name string) bool {
			return !slices.ContainsFunc(shown, func(r row) bool { return r[name].Value != "" })
		})
		if len(columns) < 3 {
			p.Fatalf("%s has figures only in %v", label, columns)
		}
		got = append(got, fingerprint(columns, func(name string) string { return p.exact(name, shown[i][name]) }))
		want = append(want, fingerprint(columns, func(name string) string { return asInScript(printed[i][name]) }))
	}
	slices.Sort(got)
	slices.Sort(want)
	for i := range got {
		if got[i] != want[i] {
			p.Fatalf("%s differs from the command:\n got %s\nwant %s", label, got[i], want[i])
		}
	}
	return shown
}

func fingerprint(columns []string, value func(string) string) string {
	var parts []string
	for _, name := range columns {
		parts = append(parts, name+"="+value(name))
	}
	return strings.Join(parts, " ")
}

// exact returns a cell's figure. Where the cell shows a count with no unit, that must be the figure.
func (p page) exact(name string, c cell) string {
	p.Helper()
	digits := strings.ReplaceAll(strings.TrimPrefix(c.Text, "≤ "), ",", "")
	_, err := strconv.ParseUint(digits, 10, 64)
	if err == nil && c.Value != "" {
		equal(p.T, "the text of "+name, digits, c.Value)
	}
	if err == nil {
		return digits
	}
	return c.Value
}

// asInScript writes a value of a command's JSON as the page does.
func asInScript(value any) string {
	number, isNumber := value.(json.Number)
	if isNumber {
		float, _ := number.Float64()
		return strconv.FormatFloat(float, 'f', -1, 64)
	}
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func (c cell) number() float64 {
	value, _ := strconv.ParseFloat(c.Value, 64)
	return value
}

// find returns the first row that has some text in a column.
func (p page) find(rows []row, column, text string) row {
	p.Helper()
	i := slices.IndexFunc(rows, func(r row) bool { return r[column].Text == text })
	if i < 0 {
		p.Fatalf("no row has %q for %s: %v", text, column, rows)
	}
	return rows[i]
}
