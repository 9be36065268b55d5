package scan

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

var seeds = flag.Uint64("seeds", 25, "how many histories each property is tried on")

func eachSeed(t *testing.T, test func(m *model, random *rand.Rand)) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(newModel(t), rand.New(rand.NewPCG(seed, 1))) })
	}
}

func second(n int) time.Time { return start.Add(time.Duration(n) * time.Second) }

func (m *model) randomRange(random *rand.Rand) Scope {
	from := random.IntN(len(m.sent))
	return Scope{From: second(from), To: second(from + 1 + random.IntN(len(m.sent)-from))}
}

// fewSlots keeps a scan from reading far ahead, whatever the machine.
func fewSlots(t *testing.T) {
	usual := runtime.GOMAXPROCS(1)
	t.Cleanup(func() { runtime.GOMAXPROCS(usual) })
}

func TestAWholeHistoryDeclaresNothing(t *testing.T) {
	eachSeed(t, func(m *model, random *rand.Rand) {
		m.writeAtRandom(random, 4, true)
		m.wantAllAccounted(m.scan(Scope{}))
		for range 10 {
			scope := m.randomRange(random)
			a := m.scan(scope)
			if len(m.unaccounted(a, scope)) > 0 || a.Removed > 0 || a.MayLackMore() || a.BeforeOldest {
				m.Fatalf("%v to %v has %+v", scope.From, scope.To, a.Coverage)
			}
		}
	})
}

func TestHolesAreCountedExactlyByTheNumbersAfterThem(t *testing.T) {
	eachSeed(t, func(m *model, random *rand.Rand) {
		m.writeAtRandom(random, 5, false)
		for _, i := range random.Perm(3)[:1+random.IntN(3)] {
			m.harm(random, 2+i)
		}
		a := m.scan(Scope{})
		m.wantAllAccounted(a)
		if a.AtMost || a.Inexact > 0 {
			m.Errorf("the count is in doubt: %+v", a.Coverage)
		}
	})
}

func TestWhatCannotBeCountedIsDeclared(t *testing.T) {
	eachSeed(t, func(m *model, random *rand.Rand) {
		m.writeAtRandom(random, 5, true)
		for _, i := range random.Perm(5)[:1+random.IntN(2)] {
			m.harm(random, 1+i)
		}
		scope := Scope{}
		for range 20 {
			a := m.scan(scope)
			unaccounted := m.unaccounted(a, scope)
			if len(unaccounted) > 0 && !a.MayLackMore() {
				m.Fatalf("%v to %v lacks %+v, and has %+v", scope.From, scope.To, unaccounted, a.Coverage)
			}
			scope = m.randomRange(random)
		}
	})
}

func TestStepsCountAsOneScanDoes(t *testing.T) {
	eachSeed(t, func(m *model, random *rand.Rand) {
		m.writeAtRandom(random, 5, false)
		var ends []store.Position
		for segment := 1; segment <= 5; segment++ {
			for _, offset := range m.blockEnds(segment) {
				ends = append(ends, store.Position{Segment: uint64(segment), Offset: offset})
			}
		}

		total := answer{Coverage: &Coverage{Streams: Streams{}}, accounted: map[recordID]int{}}
		done := store.Position{Segment: 1}
		for len(ends) > 0 {
			count := min(len(ends), 1+random.IntN(6))
			a := m.scanWhile(m.source().Between(done, ends[count-1], total.Streams), Scope{}, func() {})
			total.Records += a.Records
			total.Lost += a.Missing()
			total.Streams = a.Streams
			for id, times := range a.accounted {
				total.accounted[id] += times
			}
			done = ends[count-1]
			ends = ends[count:]

			// A cap removes the oldest segments, which may not have been read yet.
			for segment := range random.IntN(5) {
				_ = os.Remove(m.path(1 + segment))
			}
		}
		m.wantAllAccounted(total)
	})
}

func TestACapThatOvertakesAScanIsCounted(t *testing.T) {
	fewSlots(t)
	m := newModel(t)
	m.writeSteadily(4)
	a := m.scanWhile(m.source(), Scope{}, func() { m.remove(1, 2) })
	m.wantAllAccounted(a)
	if a.Removed < 150 || a.RemovedSegments != 2 || a.Damaged > 0 {
		t.Errorf("got %+v", a.Coverage)
	}
}

func TestAHoleCountsOnlyInItsOwnTimeAndSwitch(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(5)
	m.remove(3) // seconds 200 to 299
	for _, c := range []struct {
		scope   Scope
		removed uint64
		atMost  bool
	}{
		{scope: Scope{To: second(150)}},
		{scope: Scope{From: second(350)}},
		{scope: Scope{Switches: []string{"spine"}}},
		{scope: Scope{From: second(150), To: second(350)}, removed: 100},
		{scope: Scope{From: second(240), To: second(250)}, removed: 100, atMost: true},
	} {
		a := m.scan(c.scope)
		if a.Removed != c.removed || a.AtMost != c.atMost {
			t.Errorf("%+v has %+v", c, a.Coverage)
		}
	}
}

func TestARangeBeforeTheOldestRecordSaysSo(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(3)
	want := func(from time.Time, oldest *time.Time, olderRemoved bool) {
		t.Helper()
		a := m.scan(Scope{From: from})
		sameOldest := fmt.Sprint(a.Oldest) == fmt.Sprint(oldest)
		if !sameOldest || a.BeforeOldest != (oldest != nil || olderRemoved) || a.OlderRemoved != olderRemoved || a.Removed > 0 {
			t.Errorf("from %v there is %+v", from, a.Coverage)
		}
	}
	want(time.Time{}, nil, false)
	want(second(-1), &start, false)
	m.remove(1)
	want(time.Time{}, new(second(100)), true)
	want(second(99), new(second(100)), true)
	want(second(100), nil, false)
	m.remove(2, 3)
	want(time.Time{}, nil, true)
}

func TestTheNewestSegmentIsMissedWithOrWithoutAWriter(t *testing.T) {
	for _, live := range []bool{false, true} {
		m := newModel(t)
		m.writeSteadily(2)
		if live {
			m.openWriter()
		}
		m.remove(2)
		a := m.scan(Scope{})
		if a.RemovedSegments != 1 {
			t.Errorf("with a writer: %v, there is %+v", live, a.Coverage)
		}
	}
}

func TestASegmentThatIsBeingMadeIsNotMissed(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(1)
	m.openWriter()
	check(t, os.WriteFile(m.path(2), nil, 0o600))
	begun := m.scan(Scope{})
	m.remove(2)
	m.send(2, 0, 1)
	growing := m.scan(Scope{})
	if begun.MayLackMore() || growing.MayLackMore() {
		t.Errorf("got %+v, and then %+v", begun.Coverage, growing.Coverage)
	}
}

func TestASegmentThatIsCutAtABlocksEndIsDeclared(t *testing.T) {
	m := newModel(t)
	m.segment(func() {
		m.send(1, 0, 10)
		m.send(1, 0, 10)
		m.closeStream(1)
	})
	m.segment(func() {
		m.send(2, 0, 10)
		m.closeStream(2)
	})
	m.cut(1, 1)
	a := m.scan(Scope{})
	if a.UnfinishedSegments != 1 || !a.MayLackMore() {
		t.Errorf("got %+v", a.Coverage)
	}
}

func TestTooManyOpenFilesIsAnErrorAndNoDamage(t *testing.T) {
	fewSlots(t)
	for _, blocksBefore := range []int{0, 1, 8, 10} {
		m := newModel(t)
		m.writeSteadily(2)
		source := m.source()
		allow := func() {}
		forbidIfDue := func() {
			if blocksBefore == 0 {
				allow = testkit.ForbidOpening(t)
			}
			blocksBefore--
		}
		forbidIfDue()
		coverage, err := Batches(t.Context(), source, Scope{}, func(*store.Batch) error {
			forbidIfDue()
			return nil
		})
		allow()
		if !errors.Is(err, syscall.EMFILE) || coverage.Damaged > 0 || coverage.Removed > 0 {
			t.Errorf("got %v and %+v", err, coverage)
		}
	}
}

// closedOnAFullDisk returns a history of 10 records, whose stream sent 2,000 more and closed.
func closedOnAFullDisk(t *testing.T) (m *model, free func()) {
	disk := testkit.SmallDisk(t)
	m = newModel(t)
	m.dir = filepath.Join(disk, "history")
	m.segment(func() { m.send(1, 0, 10) })
	free = testkit.FillDisk(t, disk)
	m.openWriter()
	m.send(1, 5, 1995)
	m.closeStream(1)
	testkit.Says(t, m.writer.Close(), "no space")
	return m, free
}

func TestAFullDiskIsInTheAnswer(t *testing.T) {
	m, free := closedOnAFullDisk(t)
	want := func() {
		t.Helper()
		a := m.scan(Scope{})
		m.wantAllAccounted(a)
		if a.Records != 10 || a.Lost != 5 || a.Unstored != 1995 || a.MayLackMore() {
			t.Errorf("got %+v", a.Coverage)
		}
	}
	want()
	free()
	m.segment(func() {})
	want()
}

func TestBooksThatReachASegmentDuringAScanCountOnce(t *testing.T) {
	m, free := closedOnAFullDisk(t)
	unwritten, err := m.source().readBooks(new(survey))
	check(t, err)
	free()
	m.segment(func() {})

	// This is what a scan sees that read the unwritten books just before that segment was made.
	var stale itemWriter
	for _, it := range unwritten {
		var p Part
		check(t, p.fill(it, new(Scope)))
		stale.addPart(&p)
	}
	collector := &fakeCollector{source: m.source(), edit: func(items []*api.ScanItem) []*api.ScanItem {
		return slices.Insert(items, len(items)-1, stale.messages...)
	}}
	a := m.scanWhile(collector.remote(), Scope{}, func() {})
	if len(stale.messages) != 2 || a.Missing() != 2000 {
		t.Errorf("after %v it has %+v", stale.messages, a.Coverage)
	}
}

func TestAStreamWithNoLedgerIsOpenOnlyWhileItsWriterLives(t *testing.T) {
	m := newModel(t)
	m.openWriter()
	m.send(1, 0, 10)
	const checkpoint = `{"Streams":[{"Stream":{"Source":{"Switch":"leaf1"},"Target":{"Epoch":1},"Opened":"2026-03-02T00:00:00Z"}}]}`
	check(t, os.WriteFile(filepath.Join(m.dir, CheckpointName), []byte(checkpoint), 0o600))
	want := func(scope Scope, open, inexact int) {
		t.Helper()
		a := m.scan(scope)
		if a.Open != open || a.Inexact != inexact {
			t.Errorf("got %+v, want %d open and %d inexact", a.Coverage, open, inexact)
		}
	}
	want(Scope{}, 1, 0)
	check(t, m.writer.Close())
	want(Scope{}, 0, 1)
	want(Scope{From: second(999)}, 0, 1)
	want(Scope{To: start}, 0, 0)
	want(Scope{Switches: []string{"spine"}}, 0, 0)
}

func TestCoverageEndsWithTheBooksOfAnOpenStream(t *testing.T) {
	m := newModel(t)
	m.openWriter()
	m.send(1, 0, 10)
	_, stored := m.writer.Written()
	last := time.Unix(0, stored[1].Last)
	const checkpoint = `{"Streams":[{"Stream":{"Source":{"Switch":"leaf1"},"Target":{"Epoch":1},"Opened":"2026-03-02T00:00:00Z"},
		"Stored":{"last_ns":%d}}]}`
	check(t, os.WriteFile(filepath.Join(m.dir, CheckpointName), fmt.Appendf(nil, checkpoint, last.UnixNano()), 0o600))
	closed := newModel(t)
	closed.segment(func() {})

	collector := &fakeCollector{source: m.source()}
	merged := Source{merged: []Source{m.source(), closed.source()}}
	sources := map[string]Source{"local": m.source(), "remote": collector.remote(), "merged": merged}
	for name, source := range sources {
		want := func(scope Scope, ends, uncounted bool) {
			t.Helper()
			a := m.scanWhile(source, scope, func() {})
			if ends != (a.CountedUntil != nil) || ends && !a.CountedUntil.Equal(last) || a.Uncounted != uncounted {
				t.Errorf("%s, from %v to %v: got %+v", name, scope.From, scope.To, a.Coverage)
			}
			if ends && !inDoubt(a.Coverage, "leaf1", last.Add(time.Second)) {
				t.Errorf("%s: a series would claim no loss after %v", name, last)
			}
		}
		want(Scope{}, true, false)
		want(Scope{To: last}, false, false)
		want(Scope{From: last.Add(time.Second), To: last.Add(time.Minute)}, true, true)
		want(Scope{Switches: []string{"spine"}}, false, false)
	}
}

func TestARecordOfAnUnknownVersionIsCountedAndNotShown(t *testing.T) {
	m := newModel(t)
	b := store.Batch{Epoch: 1, Records: make([]byte, 3*store.RecordSize)}
	for i := range b.Len() {
		b.Record(i).Set(&store.Fields{Seq: uint32(i)})
	}
	b.Record(1)[4] = 15 << 4
	m.segment(func() { m.writer.Append(&b) })
	a := m.scan(Scope{})
	if a.Records != 3 || a.Matched != 2 || a.UnknownVersion != 1 || a.accounted[recordID{1, 1}] > 0 {
		t.Errorf("got %+v", a.Coverage)
	}
}

func FuzzCheckpoint(f *testing.F) {
	f.Add(`{"Streams":[{"Stream":{"Source":{"Switch":"a"},"Target":{"Epoch":1},"Opened":"2026-03-02T00:00:00Z"}}]}  `)
	f.Add(`{"Streams":[null,{"Stream":{"Opened":"9999-01-01T00:00:00Z"}}]}`)
	f.Add(`{"Streams":[{`)
	f.Fuzz(func(t *testing.T, text string) {
		streams, err := readUnsettled(filepath.Dir(testkit.WriteFile(t, CheckpointName, text)))
		if err != nil && !errors.As(err, new(*store.DamageError)) {
			t.Fatalf("%v is no damage", err)
		}
		var coverage Coverage
		n := numbering{scope: &Scope{}, coverage: &coverage}
		n.addUnsettled(streams, false)
		if coverage.Inexact > len(streams) || coverage.Inexact == 0 && len(streams) > 0 {
			t.Fatalf("%d of %d streams are inexact", coverage.Inexact, len(streams))
		}
	})
}
