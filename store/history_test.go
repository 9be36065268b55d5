package store

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestATimeRangeReadsOnlyItsBlocks(t *testing.T) {
	dir := t.TempDir()
	writeHistory(t, dir, HistoryOptions{}, 10*blockRecords)
	at := time.Unix(0, 1e18+40_000*1000)
	r, err := readHistory(t, dir, at, at)
	check(t, err)
	if !slices.Contains(r.numbers, 40_000) || len(r.numbers) > blockRecords {
		t.Errorf("read %d records", len(r.numbers))
	}
}

func TestDamageCostsOnlyItsOwnBlock(t *testing.T) {
	const count = 4 * blockRecords
	source := t.TempDir()
	writeHistory(t, source, HistoryOptions{}, count)
	whole, err := os.ReadFile(segmentPath(source, 1))
	check(t, err)
	flip := func(b []byte, at int) []byte {
		b = slices.Clone(b)
		b[at] ^= 1
		return b
	}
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

	cases := map[string][]byte{
		"a record":                        flip(whole, len(whole)/2),
		"the file's header":               flip(whole, 3),
		"the index":                       flip(whole, len(whole)-20),
		"a block's header, with no index": flip(unfinished, segmentHeaderSize+9),
		"cut off":                         whole[:insideLast],
	}
	for name, damaged := range cases {
		dir := t.TempDir()
		check(t, os.WriteFile(segmentPath(dir, 1), damaged, 0o600))
		r, err := readHistory(t, dir, time.Time{}, time.Time{})
		_, reported := errors.AsType[*DamageError](err)
		unread := count - 1 - len(r.numbers)
		if unread > blockRecords || (unread > 0 && !reported) {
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
	check(t, err)
	if size > MinHistorySize || size < MinHistorySize/2 || r.numbers[len(r.numbers)-1] != count-1 {
		t.Errorf("%d bytes hold records %d to %d", size, r.numbers[0], r.numbers[len(r.numbers)-1])
	}
}

func TestHistoryKeepsToItsAgeCap(t *testing.T) {
	const (
		maxAge     = time.Hour
		perSegment = 10
	)
	dir := t.TempDir()
	ages := []time.Duration{48 * time.Hour, maxAge + time.Minute, maxAge - time.Minute, 0}

	// Each writer starts a segment of its own.
	var next uint64
	var want []uint64
	for i, age := range ages {
		w, err := CreateHistory(dir, HistoryOptions{Wait: true})
		check(t, err)
		for range perSegment {
			w.Append(batchOf(next))
			if age < maxAge {
				want = append(want, next)
			}
			next++
		}
		check(t, w.Close())
		setAge(t, segmentPath(dir, uint64(i+1)), age)
	}
	checkHistoryHolds := func(when string) {
		t.Helper()
		r, err := readHistory(t, dir, time.Time{}, time.Time{})
		check(t, err)
		if !slices.Equal(r.numbers, want) {
			t.Fatalf("%s, the history holds\n got %v\nwant %v", when, r.numbers, want)
		}
	}

	w, err := CreateHistory(dir, HistoryOptions{Wait: true, MaxAge: maxAge})
	check(t, err)
	defer func() { check(t, w.Close()) }()
	w.Append(batchOf(next))
	w.Flush()
	want = append(want, next)
	checkHistoryHolds("after a new segment was started")

	// Segment 3 grows too old. The live segment stays, however old its file looks.
	live, _ := w.Written()
	setAge(t, segmentPath(dir, 3), 2*maxAge)
	setAge(t, segmentPath(dir, live.Segment), 2*maxAge)
	w.await(w.segments.prune)
	want = want[perSegment:]
	checkHistoryHolds("after more time")
}

// No record arrives here, so only the writer's timer can apply the cap.
func TestAnIdleHistoryKeepsToItsAgeCap(t *testing.T) {
	dir := t.TempDir()
	writeHistory(t, dir, HistoryOptions{}, 10)
	setAge(t, segmentPath(dir, 1), time.Hour)
	h, err := OpenHistory(dir)
	check(t, err)

	w, err := CreateHistory(dir, HistoryOptions{MaxAge: time.Second})
	check(t, err)
	defer func() { check(t, w.Close()) }()
	deadline := time.Now().Add(20 * time.Second)
	for h.Has(1) {
		if time.Now().After(deadline) {
			t.Fatal("a segment that is an hour old outlives a cap of a second")
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// setAge makes a file look as if it was last written that long ago.
func setAge(t testing.TB, path string, age time.Duration) {
	t.Helper()
	then := time.Now().Add(-age)
	check(t, os.Chtimes(path, then, then))
}

// batchOf returns record n alone, as fill would deliver it.
func batchOf(n uint64) *Batch {
	return &Batch{Switch: "edge 1", Epoch: testEpoch, First: n, Records: numbered(n)[:], Clock: Clock{Wall: 1e18}}
}

func TestOneWriterAtATime(t *testing.T) {
	dir := t.TempDir()
	w, err := CreateHistory(dir, HistoryOptions{})
	check(t, err)
	_, err = CreateHistory(dir, HistoryOptions{})
	if err == nil || !strings.Contains(err.Error(), "another collector") {
		t.Errorf("a second writer got %v", err)
	}
	check(t, w.Close())
	writeHistory(t, dir, HistoryOptions{}, 10)
}
