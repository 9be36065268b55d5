package export

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// interleaved returns turns in which each switch has one batch. Time goes back and forth across midnight from turn to turn.
func interleaved(switches, turns, batchLen int) (batches []*store.Batch) {
	for turn := range turns {
		for number := range switches {
			b := batchOf(fmt.Sprint("leaf", number), uint32(number+1), uint64(turn*batchLen), batchLen)
			b.Clock.Wall = midnight.AddDate(0, 0, -turn%2).UnixNano()
			batches = append(batches, b)
		}
	}
	return batches
}

// namesIn returns the paths of all files below a folder.
func namesIn(t *testing.T, out string) (names []string) {
	t.Helper()
	check(t, filepath.WalkDir(out, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(path, out))
		}
		return err
	}))
	return names
}

func wantFiles(t *testing.T, out, table string, want int) {
	t.Helper()
	got := len(filesOf(t, out, table))
	if got != want {
		t.Errorf("%s has %d files, want %d", table, got, want)
	}
}

func wantNoTemps(t *testing.T, out string) {
	t.Helper()
	for _, name := range namesIn(t, out) {
		if strings.Contains(name, "partial") {
			t.Fatalf("%s is left", name)
		}
	}
}

func TestEachSwitchAndDayGetsOneFile(t *testing.T) {
	const switches, turns = 1024, 4
	const batchLen = spoolMemory / store.RecordSize / switches / 2 // so the spool needs its file
	batches := interleaved(switches, turns, batchLen)
	out := t.TempDir()
	check(t, exportOnce(t, sourceOf(t, batches...), out, false))

	wantFiles(t, out, "records", 2*switches)
	wantExported(t, out, batches...)
	wantNoTemps(t, out)
}

func TestSpooledRecordsKeepTheirValuesAndOrder(t *testing.T) {
	batches := interleaved(openFiles+1, 5, 3)
	last := batches[len(batches)-1].Switch
	source := sourceOf(t, batches...)
	spooled, direct := t.TempDir(), t.TempDir()
	check(t, exportOnce(t, source, spooled, false))
	_, err := Parquet(t.Context(), source, scan.Scope{Switches: []string{last}}, folder(direct), false, Options{})
	check(t, err)

	wantFiles(t, direct, "records", 2)
	for _, path := range filesOf(t, direct, "records") {
		want, err := os.ReadFile(path)
		check(t, err)
		others, _ := filepath.Glob(strings.Replace(filepath.Dir(path), direct, spooled, 1) + "/*")
		got, err := os.ReadFile(others[0])
		check(t, err)
		if !slices.Equal(got, want) {
			t.Errorf("%s differs from %s", others[0], path)
		}
	}
}

func TestTheBooksOfManySwitchesGetOneFileEach(t *testing.T) {
	const switches, turns = 3 * openFiles, 3
	out := t.TempDir()
	ledgers := newDataset(folder(out), "stem", Options{}).ledgers
	want := map[string][]ledgerRow{}
	for turn := range int64(turns) {
		for number := range switches {
			row := ledgerRow{Switch: fmt.Sprint("léaf\"", number), Sent: 1<<62 + turn, Missing: []rangeRow{{First: turn, Last: 9}}}
			check(t, ledgers.write(t.Context(), partitionOf(0, row.Switch), row))
			want[row.Switch] = append(want[row.Switch], row)
		}
	}
	check(t, ledgers.finishAll(t.Context()))

	wantFiles(t, out, "ledgers", switches)
	got := map[string][]ledgerRow{}
	for _, row := range readTable[ledgerRow](t, out, "ledgers") {
		got[row.Switch] = append(got[row.Switch], row)
	}
	if !maps.EqualFunc(got, want, func(a, b []ledgerRow) bool { return reflect.DeepEqual(a, b) }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFailedExportOfManySwitchesIsDoneAgainUnderTheSameNames(t *testing.T) {
	batches := interleaved(openFiles, 4, 2)
	source := sourceOf(t, batches...)
	export := func(place Place) error {
		_, err := newDataset(place, "stem", Options{}).export(t.Context(), source, scan.Scope{}, false)
		return err
	}
	whole := t.TempDir()
	check(t, export(folder(whole)))

	for _, left := range []int{0, openFiles / 2, openFiles * 3 / 2} {
		out := t.TempDir()
		if export(&failingPlace{Place: folder(out), left: left}) == nil {
			t.Fatalf("the export worked with room for %d files", left)
		}
		wantNoTemps(t, out)

		check(t, export(folder(out)))
		wantExported(t, out, batches...)
		if !slices.Equal(namesIn(t, out), namesIn(t, whole)) {
			t.Errorf("got the files %q, want %q", namesIn(t, out), namesIn(t, whole))
		}
	}
}

func TestOnlyAbandonedTemporaryFilesAreRemoved(t *testing.T) {
	out := t.TempDir()
	inUse, err := createTemp(folder(out))
	check(t, err)
	abandoned, err := createTemp(folder(out))
	check(t, err)
	check(t, abandoned.Close()) // as a kill does

	check(t, exportOnce(t, sourceOf(t, batchOf("leaf", 1, 0, 1)), out, false))
	check(t, publish(t.Context(), folder(out), inUse, "finished"))
	wantNoTemps(t, out)
}
