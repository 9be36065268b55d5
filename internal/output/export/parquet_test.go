package export

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

func exportOnce(t *testing.T, source scan.Source, out string, replace bool) error {
	t.Helper()
	_, err := Parquet(t.Context(), source, scan.Scope{}, folder(out), replace, Options{})
	return err
}

func TestParquetHoldsEachRecordsValues(t *testing.T) {
	batch := batchOf("leaf", 1, 0, 1000)
	out := t.TempDir()
	check(t, exportOnce(t, sourceOf(t, batch), out, false))

	wantExported(t, out, batch)
	for _, got := range readTable[exportedRecord](t, out, "records") {
		want := exportedRecord{
			Seq:     got.Seq,
			Switch:  "leaf",
			Src:     "203.0.113.1",
			SrcPort: new(int32(got.Seq)),
			Time:    timeOf(uint64(got.Seq)).UnixNano(),
		}
		if got.Seq%2 == 0 {
			want.TCPSeq = new(int64(1000))
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

func TestParquetIsPartitionedByDayAndSwitch(t *testing.T) {
	out := t.TempDir()
	check(t, exportOnce(t, sourceOf(t, batchOf("leaf", 1, 0, 501), batchOf("../a b", 2, 0, 500)), out, false))

	var got []string
	for _, path := range filesOf(t, out, "records") {
		got = append(got, strings.TrimPrefix(filepath.Dir(path), out))
	}
	want := []string{
		"/records/date=2026-03-01/switch=..%2Fa%20b",
		"/records/date=2026-03-01/switch=leaf",
		"/records/date=2026-03-02/switch=leaf",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the partitions %q, want %q", got, want)
	}
}

func TestParquetHasTheGaps(t *testing.T) {
	after := batchOf("leaf", 1, 25, 5)
	after.Gap = store.Gap{Lost: 12, Overrun: 3}
	after.GapStart = timeOf(9).UnixNano()
	out := t.TempDir()
	check(t, exportOnce(t, sourceOf(t, batchOf("leaf", 1, 0, 10), after), out, false))

	got := readTable[gapRow](t, out, "gaps")
	want := []gapRow{{
		Switch: "leaf", Stream: "00000001", From: timeOf(9).UnixMicro(), To: timeOf(25).UnixMicro(), NextSeq: 25, Lost: 12, Overrun: 3,
	}}
	if !slices.Equal(got, want) {
		t.Errorf("got the gaps %+v, want %+v", got, want)
	}
	if len(filesOf(t, out, "ledgers")) != 1 {
		t.Error("the ledgers table needs an empty file, or SQL engines refuse it")
	}
}

func TestASecondExportNeedsForceAndReplacesOnlyItsOwnFiles(t *testing.T) {
	ours, theirs := batchOf("leaf", 1, 0, 10), batchOf("spine", 2, 0, 10)
	source := sourceOf(t, ours)
	out := t.TempDir()
	check(t, exportOnce(t, source, out, false))
	check(t, exportOnce(t, sourceOf(t, theirs), out, false))

	testkit.Says(t, exportOnce(t, source, out, false), "twice", "--force")
	check(t, exportOnce(t, source, out, true))
	wantExported(t, out, ours, theirs)
}

func TestEscapedNamesDifferAndFitAPath(t *testing.T) {
	long := strings.Repeat("é", 120)
	seen := map[string]bool{}
	for _, name := range []string{"a/b", "a%2Fb", "null", "NULL", "_x", long + "1", long + "2"} {
		escaped := escape(name)
		readAsNull := strings.EqualFold(escaped, "null") || escaped[0] == '_'
		if seen[escaped] || readAsNull || len(escaped) > 240 || strings.Contains(escaped, "/") {
			t.Errorf("%q became %q", name, escaped)
		}
		seen[escaped] = true
	}
}
