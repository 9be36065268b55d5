package released

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/store"
)

const writerPackage = "tests/released/writer"

// buildWriter builds today's writer program against a build's store.
func (b *build) buildWriter(t testing.TB) {
	t.Helper()
	if b.name != workingTree {
		check(t, os.RemoveAll(filepath.Join(b.source, writerPackage)))
		check(t, os.CopyFS(filepath.Join(b.source, writerPackage), os.DirFS(testkit.Root(writerPackage))))
	}
	output(t, b.goCommand("build", "-buildvcs=false", "-o", b.bin+"/", "./"+writerPackage))
}

// write stores a file of records some times over, and returns the CPU time that a record took, in ns.
func (b *build) write(t testing.TB, records, history string, repeats int) float64 {
	t.Helper()
	printed := output(t, b.command("writer", records, history, strconv.Itoa(repeats)))
	cpu, err := strconv.ParseFloat(strings.TrimSpace(printed), 64)
	check(t, err)
	return cpu
}

func generated(mix traffic.Mix, count int) []byte {
	records := make([]byte, count*store.RecordSize)
	traffic.NewGenerator(mix, 1e6, 1).Records(records, 0, 1)
	return records
}

func wantRecords(t *testing.T, dir string, want []byte) {
	t.Helper()
	history, err := store.OpenHistory(dir)
	check(t, err)
	var got []byte
	check(t, history.Scan(time.Time{}, time.Time{}, func(b *store.Batch) error {
		got = append(got, b.Records...)
		return nil
	}))
	if !bytes.Equal(got, want) {
		t.Fatalf("the history gives %d bytes of records, which differ from the %d that were stored", len(got), len(want))
	}
}

func TestAReleasedHistoryOpensWholeAndGrows(t *testing.T) {
	withEachRelease(t, func(t *testing.T, released, today *build) {
		released.buildWriter(t)
		today.buildWriter(t)
		dir := t.TempDir()
		records := generated(traffic.Everyday, 100_000)
		half := len(records) / 2
		released.write(t, testkit.WriteFile(t, "older", records[:half]), dir, 1)
		wantRecords(t, dir, records[:half])
		today.write(t, testkit.WriteFile(t, "newer", records[half:]), dir, 1)
		wantRecords(t, dir, records)
	})
}

func TestAFloodOfNewFlowsTakesNoMoreRoomThanItDid(t *testing.T) {
	withEachRelease(t, func(t *testing.T, released, today *build) {
		records := testkit.WriteFile(t, "flood", generated(traffic.Flood, 100_000))
		var sizes []int
		for _, b := range []*build{released, today} {
			dir := t.TempDir()
			b.buildWriter(t)
			b.write(t, records, dir, 1)
			sizes = append(sizes, len(readFile(t, dir, "000000000001.rts")))
		}
		if sizes[1] > sizes[0] {
			t.Errorf("it took %d bytes, and takes %d", sizes[0], sizes[1])
		}
	})
}

// BenchmarkHistory has the latest release and today's store take turns with the same records, and reports their medians.
func BenchmarkHistory(b *testing.B) {
	const count, repeats = 1 << 20, 8
	builds := []*build{buildOf(b, slices.Max(releases(b))), buildOf(b, workingTree)}
	for _, build := range builds {
		build.buildWriter(b)
	}
	for name, mix := range map[string]traffic.Mix{"everyday": traffic.Everyday, "flood": traffic.Flood} {
		b.Run(name, func(b *testing.B) {
			records := testkit.WriteFile(b, name, generated(mix, count))
			dir := b.TempDir()
			times := make([][]float64, len(builds))
			for b.Loop() {
				for i, build := range builds {
					times[i] = append(times[i], build.write(b, records, dir, repeats))
					check(b, os.RemoveAll(dir))
				}
			}
			for i, build := range builds {
				slices.Sort(times[i])
				b.ReportMetric(times[i][len(times[i])/2], build.name+"-cpu-ns/record")
			}
		})
	}
}
