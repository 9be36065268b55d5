package released

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

// null is the type of a JSON field that never had a value.
const null = "null"

// mayBeNull are the ends of the names of JSON fields that have a value on some machines only.
var mayBeNull = []string{".results[].skipped", ".results[].note", ".results[].loss", ".results[].cpu_ns_per_record_with_softirq"}

// guardJSON is guard for JSON fields. A field that had a value in the release must have one of the same type now.
func guardJSON(t *testing.T, file string, now list) {
	t.Helper()
	guardWith(t, file, now, func(field, released, now string) bool {
		if now == null && slices.ContainsFunc(mayBeNull, func(end string) bool { return strings.HasSuffix(field, end) }) {
			return true
		}
		return released == now || released == null
	})
}

// addJSON adds the fields of all the JSON values that a command printed.
func (l list) addJSON(t *testing.T, command, text string) {
	t.Helper()
	for _, value := range decodeAll[map[string]any](t, text) {
		for name, field := range value {
			l.addField(t, command+" ."+name, field)
		}
	}
}

// addField adds a JSON value and all that is inside it. The items of an array share the path "array[]".
func (l list) addField(t *testing.T, path string, value any) {
	t.Helper()
	typ := null
	switch value := value.(type) {
	case bool:
		typ = "boolean"
	case float64:
		typ = "number"
	case string:
		typ = "string"
	case []any:
		typ = "array"
		for _, item := range value {
			l.addField(t, path+"[]", item)
		}
	case map[string]any:
		typ = "object"
		for name, field := range value {
			l.addField(t, path+"."+name, field)
		}
	}

	earlier, seen := l[path]
	if !seen || earlier == null {
		l[path] = typ
	} else if typ != null && typ != earlier {
		t.Errorf("%s is both %s and %s", path, earlier, typ)
	}
}

// addCSV adds the columns of a command's CSV by their place, so that a new column passes only at the end.
func (l list) addCSV(t *testing.T, command, text string) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	check(t, err)
	if len(rows) < 2 {
		t.Fatalf("%s printed no rows: %q", command, text)
	}
	for i, name := range rows[0] {
		l[fmt.Sprintf("%s column %02d", command, i+1)] = name
	}
}

// addParquet adds the columns of each table that a command exported to dir, and the keys of its partitions.
func (l list) addParquet(t *testing.T, command, dir string) {
	t.Helper()
	for _, path := range filesBelow(t, dir, ".parquet") {
		folders := strings.Split(filepath.Dir(path), "/")
		table := command + " " + folders[0]
		for i, folder := range folders[1:] {
			key, _, _ := strings.Cut(folder, "=")
			l[fmt.Sprintf("%s partition %d", table, i+1)] = key
		}

		content, err := os.ReadFile(filepath.Join(dir, path))
		check(t, err)
		file, err := parquet.OpenFile(strings.NewReader(string(content)), int64(len(content)))
		check(t, err)
		l.addColumns(table, file.Root())
	}
}

// addColumns adds the columns of a group, at any depth.
func (l list) addColumns(path string, group *parquet.Column) {
	for _, column := range group.Columns() {
		repetition := "required"
		if column.Optional() {
			repetition = "optional"
		} else if column.Repeated() {
			repetition = "repeated"
		}
		typ := column.Type().String()
		if column.Leaf() {
			typ = column.Type().Kind().String() + " " + typ
		}

		name := path + "." + column.Name()
		l[name] = repetition + " " + typ
		l.addColumns(name, column)
	}
}
