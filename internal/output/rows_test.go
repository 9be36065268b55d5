package output

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// printed returns two records of a switch in a format.
func printed(t *testing.T, format Format, switchName string) string {
	var out strings.Builder
	p := NewRecordPrinter(&out, format)
	testkit.Check(t, p.Print(&store.Batch{Switch: switchName, Records: make([]byte, 2*store.RecordSize)}))
	testkit.Check(t, p.Close())
	return out.String()
}

func TestASwitchsNameStaysText(t *testing.T) {
	for name, inCSV := range map[string]string{
		`a,"b"`: `a,"b"`, "=1+1": "'=1+1", "@x;y": "'@x;y", "é\\": "é\\", "a\n\x1b[2J": "a\n\x1b[2J",
	} {
		var whole struct{ Records []struct{ Switch string } }
		testkit.Check(t, json.Unmarshal([]byte(printed(t, JSON, name)), &whole))
		if whole.Records[1].Switch != name {
			t.Errorf("JSON has %q", whole)
		}

		rows, err := csv.NewReader(strings.NewReader(printed(t, CSV, name))).ReadAll()
		testkit.Check(t, err)
		if rows[2][2] != inCSV {
			t.Errorf("CSV has %q", rows)
		}

		table := printed(t, Table, name)
		if strings.Count(table, "\n") != 3 || strings.Contains(table, "\x1b") {
			t.Errorf("the table is %q", table)
		}
	}
}
