package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// failingHistory is a writer of the test's stream, whose files the test interferes with.
type failingHistory struct {
	*testing.T
	*HistoryWriter
	dir     string
	sent    uint64
	reports chan error
}

func newFailingHistory(t *testing.T, dir string) *failingHistory {
	h := &failingHistory{T: t, dir: dir, reports: make(chan error, 100)}
	h.start()
	return h
}

func (h *failingHistory) start() {
	w, err := CreateHistory(h.dir, HistoryOptions{Wait: true, Raw: true, Report: func(err error) { h.reports <- err }})
	check(h, err)
	h.HistoryWriter = w
	h.Cleanup(func() { _ = w.Close() })
}

// send appends the next records as one block, and waits until that has been tried.
func (h *failingHistory) send(count int) {
	b := batchOf(h.sent)
	b.Records = nil
	for range count {
		b.Records = append(b.Records, numbered(h.sent)[:]...)
		h.sent++
	}
	h.Append(b)
	h.Flush()
}

// awaitReport waits for a failure that says some text, or with no text for the end of one.
func (h *failingHistory) awaitReport(says ...string) {
	h.Helper()
	select {
	case err := <-h.reports:
		if len(says) == 0 {
			check(h, err)
		}
		testkit.Says(h, err, says...)
	case <-time.After(30 * time.Second):
		h.Fatalf("there was no report of %q", says)
	}
}

// want compares what a reader finds, in the segments and beside them.
func (h *failingHistory) want(stored int, unstored uint64) {
	h.Helper()
	gaps, _, err := (&History{dir: h.dir}).Unwritten()
	check(h, err)
	r, err := readHistory(h, h.dir, time.Time{}, time.Time{})
	check(h, err)
	for _, gap := range gaps {
		r.gap.Add(gap.Gap)
	}
	if len(r.numbers) != stored || r.gap != (Gap{Unstored: unstored}) {
		h.Fatalf("found %d records and %+v, want %d and %d unstored", len(r.numbers), r.gap, stored, unstored)
	}
}

func TestAFailingDiskIsCountedAndOutlived(t *testing.T) {
	t.Parallel()
	h := newFailingHistory(t, filepath.Join(t.TempDir(), "history"))
	h.await(func() { // so that the writer never finds the name free
		check(t, os.Rename(h.dir, h.dir+".away"))
		check(t, os.WriteFile(h.dir, nil, 0o600))
	})
	h.send(1)
	h.awaitReport(h.dir)
	h.await(h.checkFiles)
	if h.Unstored(testEpoch) != 1 {
		t.Fatalf("%d are unstored", h.Unstored(testEpoch))
	}

	h.await(func() {
		check(t, os.Remove(h.dir))
		check(t, os.Rename(h.dir+".away", h.dir))
		h.checkFiles()
	})
	h.send(2)
	h.want(2, 1)
	h.awaitReport()
	check(t, h.Close())
}

func TestTheBooksOutliveAFullDiskAndARestart(t *testing.T) {
	t.Parallel()
	disk := testkit.SmallDisk(t)
	h := newFailingHistory(t, filepath.Join(disk, "history"))
	history := &History{dir: h.dir}
	h.send(300)
	free := testkit.FillDisk(t, disk)
	h.send(2000)
	testkit.Says(t, h.Close(), "no space")
	h.want(300, 2000)

	h.start() // it needs a new segment, so not even a gap fits
	h.send(1000)
	h.CloseStream(&ClosedStream{Switch: "edge 1", Epoch: testEpoch, Exact: true, Ledger: Ledger{Sent: h.sent}})
	testkit.Says(t, h.Close(), "no space")
	h.start()
	h.want(300, 3000)
	_, waiting, err := history.Unwritten()
	if err != nil || len(waiting) != 1 || waiting[0].Sent != 3300 {
		t.Fatalf("the ledgers that wait are %+v: %v", waiting, err)
	}
	stale, err := os.ReadFile(filepath.Join(h.dir, unwrittenName))
	check(t, err)

	free()
	check(t, h.Close())
	// A kill can come after the segment has taken the books, and before the file says so.
	check(t, os.WriteFile(filepath.Join(h.dir, unwrittenName), stale, 0o600))
	h.start()
	check(t, h.Close())
	h.want(300, 3000)
	ledgers := 0
	check(t, history.Blocks(Selection{}, func(b Block) error {
		if b.HasLedger() {
			ledgers++
		}
		return nil
	}))
	if ledgers != 1 {
		t.Errorf("the segments have %d ledgers", ledgers)
	}
}

func TestAQuietHistoryStopsFailingWhenSpaceIsBack(t *testing.T) {
	t.Parallel()
	disk := testkit.SmallDisk(t)
	h := newFailingHistory(t, filepath.Join(disk, "history"))
	free := testkit.FillDisk(t, disk)
	h.send(100)
	h.awaitReport("no space")

	free()
	h.awaitReport()
	check(t, h.Err())
	h.want(0, 100)
}

func TestBooksThatOutgrowTheirRoomAreDeclared(t *testing.T) {
	t.Parallel()
	const streams = 2000
	disk := testkit.SmallDisk(t)
	h := newFailingHistory(t, filepath.Join(disk, "history"))
	history := &History{dir: h.dir}
	free := testkit.FillDisk(t, disk)
	for epoch := range uint32(streams) {
		b := batchOf(0)
		b.Epoch = epoch
		b.Switch = strings.Repeat("long", 25)
		h.Append(b)
	}
	testkit.Says(t, h.Close(), "no space")
	gaps, _, err := history.Unwritten()
	testkit.Says(t, err, unwrittenName, "lacks")
	if len(gaps) < streams/8 {
		t.Errorf("only %d gaps were kept", len(gaps))
	}

	free()
	h.start()
	check(t, h.Close())
	_, _, err = history.Unwritten()
	testkit.Says(t, err, unwrittenName, "lacks")
}

func TestARestartDoesNotHideDamagedBooks(t *testing.T) {
	h := newFailingHistory(t, t.TempDir())
	check(t, h.Close())
	check(t, os.WriteFile(filepath.Join(h.dir, unwrittenName), []byte(`{"gaps":[{"sw`), 0o600))
	h.start()
	check(t, h.Close())
	_, _, err := (&History{dir: h.dir}).Unwritten()
	if !errors.As(err, new(*DamageError)) {
		t.Errorf("got %v, want damage", err)
	}
}

func TestADeletedSegmentOrDirectoryIsNoticed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"000000000001" + segmentSuffix, "."} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newFailingHistory(t, filepath.Join(t.TempDir(), "history"))
			history := &History{dir: h.dir}
			id := history.ID()
			h.send(100)
			h.await(func() { check(t, os.RemoveAll(filepath.Join(h.dir, name))) })
			h.awaitReport("deleted")

			h.send(30)
			h.awaitReport()
			_, err := CreateHistory(h.dir, HistoryOptions{})
			testkit.Says(t, err, "another collector")
			ledger := ClosedStream{Epoch: testEpoch}
			h.CloseStream(&ledger)
			check(t, h.Close())
			h.want(30, 100)
			if ledger.Unstored != 100 || history.ID() != id || !history.Has(2) {
				t.Errorf("%d are unstored, the ID went from %s to %s, and segment 2 is there: %v",
					ledger.Unstored, id, history.ID(), history.Has(2))
			}
		})
	}
}

func TestAnEmptiedSegmentIsNoticed(t *testing.T) {
	t.Parallel()
	for _, isQuiet := range []bool{true, false} {
		h := newFailingHistory(t, t.TempDir())
		h.send(100)
		h.await(func() { check(t, os.Truncate(segmentPath(h.dir, 1), 0)) })
		if !isQuiet {
			h.send(30)
		}
		h.awaitReport("emptied")
		h.send(5)
		h.want(int(h.sent)-100, 100)
		if h.Unstored(testEpoch) != 100 {
			t.Errorf("%d are unstored", h.Unstored(testEpoch))
		}
	}
}

func TestACutSegmentKeepsWhatIsLeftOfIt(t *testing.T) {
	t.Parallel()
	h := newFailingHistory(t, t.TempDir())
	h.send(100)
	firstEnd, _ := h.Written()
	h.send(20)
	h.await(func() { check(t, os.Truncate(segmentPath(h.dir, 1), firstEnd.Offset)) })
	h.send(3)
	h.awaitReport("cut short")
	h.want(103, 0)
}

func TestAWriterLeavesADirectoryThatAnotherHasTaken(t *testing.T) {
	t.Parallel()
	h := newFailingHistory(t, filepath.Join(t.TempDir(), "history"))
	var other *HistoryWriter
	h.await(func() {
		check(t, os.RemoveAll(h.dir))
		other, _ = CreateHistory(h.dir, HistoryOptions{})
	})
	h.awaitReport("another collector")
	h.send(10)
	h.want(0, 0)

	check(t, other.Close())
	h.awaitReport()
	h.send(5)
	h.want(5, 10)
}

func TestAFailedSyncIsNotForgotten(t *testing.T) {
	var failing atomic.Bool
	failing.Store(true)
	syncFile = func(*os.File) error {
		if failing.Load() {
			return syscall.EIO
		}
		return nil
	}
	t.Cleanup(func() { syncFile = (*os.File).Sync })

	h := newFailingHistory(t, t.TempDir())
	h.send(1)
	h.awaitReport("input/output")
	h.send(1)
	if !errors.Is(h.Err(), syscall.EIO) || len(h.reports) > 0 {
		t.Fatalf("a write ended the failure: %v", h.Err())
	}

	failing.Store(false)
	h.awaitReport()
	testkit.Says(t, h.Close(), "input/output")
}

func TestNumbersGoOnAfterTheAgeCapHasRemovedEverySegment(t *testing.T) {
	dir := t.TempDir()
	history := &History{dir: dir}
	for range 2 {
		writeHistory(t, dir, HistoryOptions{}, 10)
	}
	setAge(t, segmentPath(dir, 1), time.Hour)
	setAge(t, segmentPath(dir, 2), time.Hour)
	w, err := CreateHistory(dir, HistoryOptions{MaxAge: time.Minute})
	check(t, err)
	w.await(w.segments.prune)
	check(t, w.Close())

	writeHistory(t, dir, HistoryOptions{}, 10)
	marks, _ := filepath.Glob(filepath.Join(dir, "*"+markSuffix))
	names, _ := filepath.Glob(filepath.Join(dir, "*"))
	if history.Has(1) || history.Has(2) || !history.Has(3) || len(marks) != 1 {
		t.Errorf("the directory has %v", names)
	}
}

func FuzzUnwritten(f *testing.F) {
	f.Add(`{"written":{"segment":1,"offset":16},"gaps":[{"switch":"a","epoch":1,"next":9,"unstored":4}],"ledgers":[{"epoch":1}]}`)
	f.Add(`{"gaps":[{"next":1,"lost":18446744073709551615,"skipped":2},null],"ledgers":[null,{"closed":"9999-01-01T00:00:00Z"}]}`)
	f.Add(`{"incomplete":true}  `)
	f.Fuzz(func(t *testing.T, text string) {
		dir := filepath.Dir(testkit.WriteFile(t, unwrittenName, text))
		gaps, _, err := (&History{dir: dir}).Unwritten()
		if err != nil && !errors.As(err, new(*DamageError)) {
			t.Fatalf("%v is no damage", err)
		}
		for _, gap := range gaps {
			if gap.Gap.Len() == 0 || gap.Gap.Len() > gap.First {
				t.Fatalf("%+v lies before record %d", gap.Gap, gap.First)
			}
		}

		// Whatever it holds, a writer starts, and what that makes of it can be read.
		w, err := CreateHistory(dir, HistoryOptions{})
		check(t, err)
		check(t, w.Close())
		_, err = readHistory(t, dir, time.Time{}, time.Time{})
		check(t, err)
	})
}
