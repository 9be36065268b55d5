package store

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	w.CloseStream(&ClosedStream{Switch: "edge 1", Epoch: testEpoch, Opened: b.now, Closed: b.now, Exact: true, Ledger: b.reader.Ledger(9)})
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
		if *b.Record(i) != *numbered(n) || b.Clock.UnixNano(b.Record(i)) != 1e18+int64(n)*1000 || b.Switch != "edge 1" {
			r.Fatalf("record %d of %q reads %x at %d", n, b.Switch, b.Record(i), b.Clock.UnixNano(b.Record(i)))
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
	if dir := *newFixtures; dir != "" {
		writeHistory(t, filepath.Join(dir, "history"), HistoryOptions{}, 100)
		writeHistory(t, filepath.Join(dir, "history-raw"), HistoryOptions{Raw: true}, 100)
		check(t, fill(t, RingOptions{Size: MinRingSize, Path: filepath.Join(dir, "buffer.ring")}, 100, func(*Batch) {}).ring.Close())
	}
	versions, _ := filepath.Glob("testdata/v*")
	if len(versions) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, dir := range versions {
		for _, name := range []string{"history", "history-raw"} {
			r, err := readHistory(t, filepath.Join(dir, name), time.Time{}, time.Time{})
			if check(t, err); len(r.numbers) != 99 || r.gap != (Gap{Lost: 1}) {
				t.Errorf("%s/%s: %d records, %+v", dir, name, len(r.numbers), r.gap)
			}
		}
		h, _ := OpenHistory(filepath.Join(dir, "history"))
		if closed, err := h.ClosedStreams(); err != nil || len(closed) != 1 || !closed[0].Exact || !slices.Equal(closed[0].Missing, []Range{{7, 7}}) {
			t.Errorf("%s: the ledgers are %+v: %v", dir, closed, err)
		}
		if r := readRing(t, filepath.Join(dir, "buffer.ring")); len(r.numbers) != 64 || r.numbers[0] != 36 {
			t.Errorf("%s: the ring holds %v", dir, r.numbers)
		}
	}
}

func TestADiskBufferCanBeReadAfterACrash(t *testing.T) {
	for _, staged := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "buffer.ring")
		b := fill(t, RingOptions{Size: 3 * MinRingSize, Path: path, Staged: staged}, 300, func(*Batch) {})
		check(t, b.ring.Sync())
		b.place(300) // reaches the file only if that is mapped
		want := map[bool]uint64{false: 300, true: 299}[staged]
		if r := readRing(t, path); len(r.numbers) != 128 || r.numbers[127] != want {
			t.Errorf("staged %v: the file holds %v", staged, r.numbers)
		}
		if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
			t.Errorf("its mode is %v", info.Mode())
		}
	}
}

func TestATimeRangeReadsOnlyItsBlocks(t *testing.T) {
	dir := t.TempDir()
	writeHistory(t, dir, HistoryOptions{}, 10*blockRecords)
	at := time.Unix(0, 1e18+40_000*1000)
	r, err := readHistory(t, dir, at, at)
	if check(t, err); !slices.Contains(r.numbers, 40_000) || len(r.numbers) > blockRecords {
		t.Errorf("read %d records", len(r.numbers))
	}
}

func TestDamageCostsOnlyItsOwnBlock(t *testing.T) {
	const count = 4 * blockRecords
	source := t.TempDir()
	writeHistory(t, source, HistoryOptions{}, count)
	whole, err := os.ReadFile(segmentPath(source, 1))
	check(t, err)
	flip := func(b []byte, at int) []byte { b = slices.Clone(b); b[at] ^= 1; return b }
	unfinished := whole[:len(whole)-1]
	// A slow writer flushes short blocks, so no fixed share of the file is sure to lie in the last one.
	var insideLast int64
	h, err := OpenHistory(source)
	check(t, err)
	check(t, h.Blocks(Selection{}, func(b Block) error {
		if b.Len() > 0 {
			insideLast = b.ref.offset + b.ref.size()/2
		}
		return nil
	}))
	for name, damaged := range map[string][]byte{
		"a record": flip(whole, len(whole)/2), "the file's header": flip(whole, 3), "the index": flip(whole, len(whole)-20),
		"a block's header, with no index": flip(unfinished, segmentHeaderSize+9), "cut off": whole[:insideLast],
	} {
		dir := t.TempDir()
		check(t, os.WriteFile(segmentPath(dir, 1), damaged, 0o600))
		r, err := readHistory(t, dir, time.Time{}, time.Time{})
		if _, reported := errors.AsType[*DamageError](err); len(r.numbers) < count-1-blockRecords || len(r.numbers) < count-1 && !reported {
			t.Errorf("%s: %d records, and %v", name, len(r.numbers), err)
		}
	}
}

func TestHistoryKeepsToItsSizeCap(t *testing.T) {
	const count = 300_000
	dir := t.TempDir()
	writeHistory(t, dir, HistoryOptions{MaxSize: MinHistorySize, Raw: true}, count)
	paths, _, _ := listSegments(dir)
	var size int64
	for _, path := range paths {
		info, _ := os.Stat(path)
		size += info.Size()
	}
	r, err := readHistory(t, dir, time.Time{}, time.Time{})
	if check(t, err); size > MinHistorySize || size < MinHistorySize/2 || r.numbers[len(r.numbers)-1] != count-1 {
		t.Errorf("%d bytes hold records %d to %d", size, r.numbers[0], r.numbers[len(r.numbers)-1])
	}
}

func TestOneWriterAtATime(t *testing.T) {
	dir := t.TempDir()
	w, err := CreateHistory(dir, HistoryOptions{})
	check(t, err)
	if _, err := CreateHistory(dir, HistoryOptions{}); err == nil || !strings.Contains(err.Error(), "another collector") {
		t.Errorf("a second writer got %v", err)
	}
	check(t, w.Close())
	writeHistory(t, dir, HistoryOptions{}, 10)
}

func TestAFailingDiskIsCountedAndOutlived(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "history")
	reports := make(chan error, 2)
	w, err := CreateHistory(dir, HistoryOptions{Report: func(err error) { reports <- err }})
	check(t, err)
	send := func(n uint64) {
		w.Append(&Batch{Switch: "edge 1", Epoch: testEpoch, First: n, Records: numbered(n)[:], Clock: Clock{Wall: 1e18}})
	}
	check(t, os.Rename(dir, dir+".away"))
	send(0)
	if <-reports == nil || w.Unstored(testEpoch) != 1 {
		t.Fatalf("unstored %d", w.Unstored(testEpoch))
	}
	check(t, os.Rename(dir+".away", dir))
	send(1)
	check(t, errors.Join(<-reports, w.Close()))
	if r, err := readHistory(t, dir, time.Time{}, time.Time{}); err != nil || !slices.Equal(r.numbers, []uint64{1}) || r.gap != (Gap{Unstored: 1}) {
		t.Errorf("%v and %+v: %v", r.numbers, r.gap, err)
	}
}

func fuzzFile(f *testing.F, fixture string, read func(t *testing.T, dir, path string)) {
	seed, err := os.ReadFile(filepath.Join("testdata", "v1", fixture))
	check(f, err)
	f.Add(seed)
	f.Add(seed[:len(seed)/2])
	f.Fuzz(func(t *testing.T, content []byte) {
		dir := t.TempDir()
		path := filepath.Join(dir, filepath.Base(fixture))
		check(t, os.WriteFile(path, content, 0o600))
		read(t, dir, path)
	})
}

// Whatever a file holds, no record that differs from the one written comes out of it.
func FuzzSegment(f *testing.F) {
	fuzzFile(f, "history/000000000001.rts", func(t *testing.T, dir, _ string) { _, _ = readHistory(t, dir, time.Time{}, time.Time{}) })
}

func FuzzRingFile(f *testing.F) {
	fuzzFile(f, "buffer.ring", func(t *testing.T, _, path string) {
		if ring, err := OpenRing(path); err == nil {
			check(t, ring.Close())
			readRing(t, path)
		}
	})
}

// FuzzRuns reaches the parser that a block's checksum shields from FuzzSegment.
func FuzzRuns(f *testing.F) {
	f.Add(appendRuns(nil, []Batch{{Switch: "a", Records: numbered(0)[:]}}, map[uint32]string{}), uint8(1))
	f.Fuzz(func(t *testing.T, desc []byte, count uint8) {
		runs, err := parseRuns(nil, desc, make([]byte, int(count)*RecordSize), map[uint32]string{})
		for i := range runs {
			count -= uint8(runs[i].Len())
		}
		if err == nil && count != 0 {
			t.Errorf("%d records belong to no run", count)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(numbered(1)[:])
	f.Fuzz(func(t *testing.T, content []byte) {
		var r Record
		copy(r[:], content)
		if tcp := r.TCP(); len(r.TransportHeader()) > 56 || tcp != nil && len(tcp) < 20 || r.Src().Is4() == r.IsIPv6() {
			t.Errorf("%x", r)
		}
	})
}

// The columns give back any bytes, sealed or not, and nothing that is not theirs makes them panic.
func FuzzColumns(f *testing.F) {
	f.Add(slices.Concat(numbered(1<<32 - 1)[:], numbered(0)[:], bytes.Repeat([]byte{0xa5, 1, 2}, 50)))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decodeColumns(nil, data, 1)
		records := data[:min(len(data)/RecordSize, blockRecords)*RecordSize]
		if got, err := decodeColumns(nil, encodeColumns(nil, records), len(records)/RecordSize); err != nil || !bytes.Equal(got, records) {
			t.Errorf("%x came back as %x: %v", records, got, err)
		}
	})
}
