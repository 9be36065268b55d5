package query

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

func printed(t *testing.T, format Format, switchName string) string {
	var out strings.Builder
	p := NewRecordPrinter(&out, format)
	for range 2 {
		testkit.Check(t, p.Print(&store.Batch{Switch: switchName, Records: make([]byte, store.RecordSize)}, 0))
	}
	testkit.Check(t, p.Close())
	return out.String()
}

func TestASwitchsNameStaysText(t *testing.T) {
	for name, inCSV := range map[string]string{`a,"b"`: `a,"b"`, "=1+1": "'=1+1", "@x;y": "'@x;y", "é\\": "é\\", "a\n\x1b[2J": "a\n\x1b[2J"} {
		var whole struct{ Records []struct{ Switch string } }
		if err := json.Unmarshal([]byte(printed(t, JSON, name)), &whole); err != nil || whole.Records[1].Switch != name {
			t.Errorf("JSON has %q: %v", whole, err)
		}
		if rows, err := csv.NewReader(strings.NewReader(printed(t, CSV, name))).ReadAll(); err != nil || rows[2][2] != inCSV {
			t.Errorf("CSV has %q: %v", rows, err)
		}
		if table := printed(t, Table, name); strings.Count(table, "\n") != 3 || strings.Contains(table, "\x1b") {
			t.Errorf("the table is %q", table)
		}
	}
}
