package scan

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// merged returns all of the site's histories, the first of them through a collector.
func (s *site) merged() Source {
	first := &fakeCollector{source: s.sources[0]}
	return Merge(append([]Source{first.remote()}, s.sources[1:]...)...)
}

func TestAMergeHasEachSourcesRecordsOnce(t *testing.T) {
	t.Parallel()
	eachSite(t, 2, func(s *site, random *rand.Rand) {
		for range 15 {
			scope := s.randomScope(random)
			_, coverage := s.wantTruth(s.merged(), scope)
			s.wantTruth(s.merged().Again(coverage), scope)
		}
	})
}

func TestAMergeKeepsEachStreamsOrderAndGoesByTime(t *testing.T) {
	s := newSite(t, rand.New(rand.NewPCG(1, 1)), 3, false)
	s.wantOrder(s.sources[0], Scope{ByTime: true}, 2)
	s.wantOrder((&fakeCollector{source: s.sources[0]}).remote(), Scope{ByTime: true}, 2)
	s.wantOrder(Merge(s.sources[:2]...), Scope{}, 4)
	s.wantOrder(s.merged(), Scope{Switches: []string{"leaf1", "leaf3", "leaf6"}}, 3)

	extent := s.merged().Extent(t.Context(), true)
	if extent.Records != 6*4800 || len(extent.Switches) != 6 {
		t.Errorf("its extent is %+v", extent)
	}
}

func (s *site) wantOrder(source Source, scope Scope, streams int) {
	t := s.T
	t.Helper()
	next := map[uint32]uint64{}
	closed := map[uint32]bool{}
	var latest int64
	coverage, err := Parts(t.Context(), source, scope, nil, func(p *Part, _ *struct{}) error {
		for _, b := range p.Batches {
			for i := range b.Len() {
				at := b.Clock.UnixNano(b.Record(i))
				number := b.First + uint64(i)
				if at < latest || number < next[b.Epoch] || closed[b.Epoch] || b.Record(i).Seq() != uint32(number) {
					t.Fatalf("record %d of %s, at %d, comes after %d", number, b.Switch, at, latest)
				}
				latest = at
				next[b.Epoch] = number + 1
			}
		}
		if p.Ledger != nil {
			closed[p.Ledger.Epoch] = true
		}
		return nil
	})
	check(t, err)
	if coverage.Matched != uint64(streams)*4800 || len(closed) != streams {
		t.Errorf("it has %d ledgers, and %+v", len(closed), coverage)
	}
}

func TestAnOrderByTimeReadsOnlySoFarAhead(t *testing.T) {
	fewSlots(t)
	m := newModel(t)
	m.segment(func() {
		for range 60 {
			m.send(1, 0, 1)
			m.now = m.now.Add(time.Hour) // the second stream's clock is far ahead
			m.send(2, 0, 1)
			m.now = m.now.Add(-time.Hour)
		}
	})
	for _, name := range []string{"leaf1", "leaf2"} {
		coverage, _ := Batches(t.Context(), m.source(), Scope{ByTime: true}, func(b *store.Batch) error {
			if b.Switch == name {
				return io.EOF
			}
			return nil
		})
		if coverage.Records > 60 {
			t.Errorf("it read %d of 120 blocks for the first record of %s", coverage.Records, name)
		}
	}
	m.wantAllAccounted(m.scan(Scope{ByTime: true}))
}

func ignore(*store.Batch) error { return nil }

func TestAMergeNamesACollectorThatFailsAndGoesOn(t *testing.T) {
	s := newSite(t, rand.New(rand.NewPCG(1, 1)), 2, false)
	for _, failAfter := range []int{0, 5} {
		failing := &fakeCollector{source: s.sources[0], failure: io.ErrClosedPipe}
		failing.edit = func(items []*api.ScanItem) []*api.ScanItem { return items[:failAfter] }
		var visited uint64
		coverage, err := Batches(t.Context(), Merge(failing.remote(), s.sources[1]), Scope{}, func(b *store.Batch) error {
			visited += uint64(b.Len())
			return nil
		})
		check(t, err)
		want := []Unanswered{{Collector: fakeAddress, Error: io.ErrClosedPipe.Error()}}
		if !coverage.Partial || !coverage.MayLackMore() || !slices.Equal(coverage.Unanswered, want) || !inDoubt(coverage, "leaf1", start) {
			t.Errorf("got %+v", coverage)
		}
		if visited != coverage.Matched || visited < 2*4800 {
			t.Errorf("it gave %d records, and has %+v", visited, coverage)
		}
	}
}

func TestACollectorThatFailsInALaterPassMakesTheAnswerPartial(t *testing.T) {
	s := newSite(t, rand.New(rand.NewPCG(1, 1)), 2, false)
	collector := &fakeCollector{source: s.sources[0]}
	source := Merge(collector.remote(), s.sources[1])
	first, err := Batches(t.Context(), source, Scope{}, ignore)
	if err != nil || first.Partial {
		t.Fatal(first, err)
	}
	collector.failure = io.ErrClosedPipe
	for range 2 {
		_, err = Batches(t.Context(), source.Again(first), Scope{}, ignore)
		check(t, err)
	}
	if len(first.Unanswered) != 1 || collector.calls != 2 {
		t.Errorf("after %d calls it has %+v", collector.calls, first)
	}
}

func TestAMergeFailsIfNoSourceAnswersOrItsCallerDoes(t *testing.T) {
	s := newSite(t, rand.New(rand.NewPCG(1, 1)), 2, false)
	a := &fakeCollector{source: s.sources[0], failure: io.ErrClosedPipe}
	b := &fakeCollector{source: s.sources[1], failure: io.ErrNoProgress}
	_, err := Batches(t.Context(), Merge(a.remote(), b.remote()), Scope{}, ignore)
	if !errors.Is(err, a.failure) || !errors.Is(err, b.failure) {
		t.Errorf("got %v", err)
	}

	coverage, err := Batches(t.Context(), s.merged(), Scope{}, func(*store.Batch) error { return io.ErrShortWrite })
	if !errors.Is(err, io.ErrShortWrite) || coverage.Partial {
		t.Errorf("got %+v and %v", coverage, err)
	}
}

func TestTheSameRecordsInTwoSourcesAreRefused(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(2)
	collector := &fakeCollector{source: m.source()}
	for _, coarse := range []Coarse{{}, {Totals: true}} {
		both := Merge(m.source(), collector.remote())
		_, err := Parts(t.Context(), both, Scope{Coarse: coarse}, nil, func(*Part, *struct{}) error { return nil })
		testkit.Says(t, err, m.dir, fakeAddress, "would count twice")
	}

	// An archive of a history's older segments has the same stream, and other records.
	archive := newModel(t)
	archive.writeSteadily(2)
	archive.remove(2)
	m.remove(1)
	a := m.scanWhile(Merge(m.source(), archive.source()), Scope{}, func() {})
	m.wantAllAccounted(a)
	if a.Records != 200 || a.OldestIn != m.dir {
		t.Errorf("got %+v", a.Coverage)
	}
}

func TestAScanThatIsStoppedAlwaysHasTheSameCoverage(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(10)
	counts := map[uint64]bool{}
	for i := range 20 {
		coverage, _ := Batches(t.Context(), m.source(), Scope{ByTime: true}, func(*store.Batch) error {
			time.Sleep(time.Duration(i%2) * time.Millisecond) // the source may read on meanwhile
			return io.EOF
		})
		counts[coverage.Records] = true
	}
	if len(counts) != 1 || counts[0] {
		t.Errorf("it counted %v", counts)
	}
}
