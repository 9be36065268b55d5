package store

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

var newFixtures = flag.String("fixtures", "", "write fixtures of today's formats to this `directory`")

// fill sends records 0 to count-1 but for 7, and reads them with a clock that starts in 2001.
func fill(t testing.TB, opts RingOptions, count uint64, deliver func(*Batch)) *bench {
	opts.Switch = "edge 1"
	b := newBench(t, opts, 0)
	b.reader = NewReader(b.ring, ReaderOptions{Clock: &Clock{Wall: 1e18}})
	for n := range count {
		if n != 7 {
			b.place(n)
		}
		if n%20 == 19 || n == count-1 {
			b.reader.Settle(b.now, n+1, deliver)
		}
	}
	return b
}

func writeHistory(t testing.TB, dir string, opts HistoryOptions, count uint64) {
	opts.Wait = true
	w, err := CreateHistory(dir, opts)
	check(t, err)
	b := fill(t, RingOptions{Size: MinRingSize}, count, w.Append)
	w.CloseStream(&ClosedStream{
		Switch: "edge 1",
		Epoch:  testEpoch,
		Opened: b.now,
		Closed: b.now,
		Exact:  true,
		Ledger: b.reader.Ledger(9),
	})
	check(t, w.Close())
}

// reading checks each record of a stream made by fill.
type reading struct {
	testing.TB
	numbers []uint64
	gap     Gap
}

func (r *reading) take(b *Batch) error {
	r.gap.Add(b.Gap)
	for i := range b.Len() {
		n := b.First + uint64(i)
		record := b.Record(i)
		at := b.Clock.UnixNano(record)
		if *record != *numbered(n) || at != 1e18+int64(n)*1000 || b.Switch != "edge 1" {
			r.Fatalf("record %d of %q reads %x at %d", n, b.Switch, record, at)
		}
		r.numbers = append(r.numbers, n)
	}
	return nil
}

func readHistory(t testing.TB, dir string, from, to time.Time) (*reading, error) {
	h, err := OpenHistory(dir)
	check(t, err)
	r := &reading{TB: t}
	return r, h.Scan(from, to, r.take)
}

func readRing(t testing.TB, path string) *reading {
	ring, err := OpenRing(path)
	check(t, err)
	defer func() { check(t, ring.Close()) }()
	r := &reading{TB: t}
	NewReader(ring, ReaderOptions{}).Finish(time.Now(), func(b *Batch) { _ = r.take(b) })
	return r
}

// Each directory in testdata holds what one version of the formats wrote. None may ever stop opening.
func TestEveryVersionsFilesOpen(t *testing.T) {
	dir := *newFixtures
	if dir != "" {
		writeHistory(t, filepath.Join(dir, "history"), HistoryOptions{}, 100)
		writeHistory(t, filepath.Join(dir, "history-raw"), HistoryOptions{Raw: true}, 100)
		b := fill(t, RingOptions{Size: MinRingSize, Path: filepath.Join(dir, "buffer.ring")}, 100, func(*Batch) {})
		check(t, b.ring.Close())
	}
	versions, _ := filepath.Glob("testdata/v*")
	if len(versions) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, dir := range versions {
		for _, name := range []string{"history", "history-raw"} {
			r, err := readHistory(t, filepath.Join(dir, name), time.Time{}, time.Time{})
			check(t, err)
			if len(r.numbers) != 99 || r.gap != (Gap{Lost: 1}) {
				t.Errorf("%s/%s: %d records, %+v", dir, name, len(r.numbers), r.gap)
			}
		}
		h, _ := OpenHistory(filepath.Join(dir, "history"))
		closed, err := h.ClosedStreams()
		if err != nil || len(closed) != 1 || !closed[0].Exact || !slices.Equal(closed[0].Missing, []Range{{7, 7}}) {
			t.Errorf("%s: the ledgers are %+v: %v", dir, closed, err)
		}

		r := readRing(t, filepath.Join(dir, "buffer.ring"))
		if len(r.numbers) != 64 || r.numbers[0] != 36 {
			t.Errorf("%s: the ring holds %v", dir, r.numbers)
		}
	}
}

func TestADiskBufferCanBeReadAfterACrash(t *testing.T) {
	for _, staged := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "buffer.ring")
		b := fill(t, RingOptions{Size: 3 * MinRingSize, Path: path, Staged: staged}, 300, func(*Batch) {})
		check(t, b.ring.Sync())
		b.place(300)
		want := uint64(300)
		if staged {
			want = 299 // a record that came after the Sync reaches the file only if that is mapped
		}

		r := readRing(t, path)
		if len(r.numbers) != 128 || r.numbers[127] != want {
			t.Errorf("staged %v: the file holds %v", staged, r.numbers)
		}

		info, _ := os.Stat(path)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("its mode is %v", info.Mode())
		}
	}
}
