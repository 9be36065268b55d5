package scan

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/ringtap/ringtap/store"
)

// eachSite tries a test on a fifth as many sites as eachSeed has histories.
func eachSite(t *testing.T, histories int, test func(s *site, random *rand.Rand)) {
	for seed := range *seeds / 5 {
		random := rand.New(rand.NewPCG(seed, 2))
		test(newSite(t, random, histories, seed%2 == 1), random)
	}
}

func TestSummariesGiveWhatTheRecordsAddUpTo(t *testing.T) {
	t.Parallel()
	var flows, totals int
	eachSite(t, 1, func(s *site, random *rand.Rand) {
		for range 30 {
			got, _ := s.wantTruth(s.sources[0], s.randomScope(random))
			flows += got.flows
			totals += got.totals
		}
	})
	if flows == 0 || totals == 0 {
		t.Errorf("only %d flows and %d totals stood for records", flows, totals)
	}
}

// summarizedSite returns a site whose one history has a summary of every segment.
func summarizedSite(t *testing.T, repeats bool) *site {
	for seed := uint64(0); ; seed++ {
		s := newSite(t, rand.New(rand.NewPCG(seed, 3)), 1, repeats)
		got, _ := s.wantTruth(s.sources[0], Scope{Coarse: Coarse{Totals: true}})
		if got.records == 0 {
			return s
		}
		if seed == 10 {
			t.Fatal("totals never stand for all records")
		}
	}
}

// intoDescription is an offset in a block that lies in its runs.
const intoDescription = 46

// spoil changes a byte in each block of records. at returns its offset.
func (s *site) spoil(at func(b store.Block, start int64) int64) {
	check(s, s.sources[0].history.Blocks(store.Selection{}, func(b store.Block) error {
		if b.HasLedger() {
			return nil
		}
		paths, _ := filepath.Glob(s.sources[0].name + "/*.rts")
		path := paths[b.End().Segment-1]
		content, err := os.ReadFile(path)
		check(s, err)
		_, size := b.StoredSize()
		content[at(b, b.End().Offset-int64(size))] ^= 1
		return os.WriteFile(path, content, 0o600)
	}))
}

func TestWhatASummaryAnswersIsNotRead(t *testing.T) {
	s := summarizedSite(t, false)
	source := s.sources[0]
	first := s.batches[0].Record(0)
	wantDamage := func(scope Scope) {
		t.Helper()
		coverage, err := Parts(t.Context(), source, scope, nil, func(*Part, *struct{}) error { return nil })
		if err != nil || coverage.Damaged == 0 || coverage.Matched > 0 {
			t.Errorf("%+v gives %+v and %v", scope, coverage, err)
		}
	}

	s.spoil(func(b store.Block, _ int64) int64 { return b.End().Offset - 1 }) // the records
	s.wantTruth(source, Scope{Coarse: Coarse{Flows: true}, Filter: parse(t, "host %v", first.Src())})
	s.wantTruth(source, Scope{Filter: parse(t, "net 192.0.2.0/24")})
	wantDamage(Scope{Filter: parse(t, "host %v", first.Src())})

	s.spoil(func(_ store.Block, start int64) int64 { return start + intoDescription })
	got, _ := s.wantTruth(source, Scope{Filter: parse(t, "host 192.0.2.99")})
	if got.ledgers != 2 {
		t.Errorf("it has %d of 2 ledgers", got.ledgers)
	}
	s.wantTruth(source, Scope{Coarse: Coarse{Totals: true}})
	s.wantTruth(source, Scope{Switches: []string{"spine"}})
	wantDamage(Scope{Coarse: Coarse{Flows: true}})
}

func TestASegmentsFlowsSpareAllItsBlocks(t *testing.T) {
	s := summarizedSite(t, true)
	s.spoil(func(_ store.Block, start int64) int64 { return start + intoDescription })
	host := s.batches[0].Record(0).Src()
	for _, scope := range []Scope{{}, {Filter: parse(t, "not host %v", host)}, {Switches: []string{switchOf(1)}}} {
		scope.Coarse.Flows = true
		s.wantTruth(s.sources[0], scope)
	}
}

func TestHolesAreCountedAlikeFromSummaries(t *testing.T) {
	eachSeed(t, func(m *model, random *rand.Rand) {
		m.writeAtRandom(random, 5, true)
		m.remove(2 + random.IntN(3))
		m.cut(1, 1)
		for _, scope := range []Scope{{}, m.randomRange(random)} {
			want := m.scan(scope).Coverage
			want.Matched = 0
			scope.Filter = parse(m, "host 192.0.2.99")
			wantSameCoverage(m.T, m.scan(scope).Coverage, want)
		}
	})
}

func TestAnotherPassTakesNoSummaryOfBlocksThatCameSince(t *testing.T) {
	m := newModel(t)
	scope := Scope{Coarse: Coarse{Totals: true}}
	var first *Coverage
	m.segment(func() {
		m.send(1, 0, 10)
		first = m.scan(scope).Coverage
		m.send(1, 0, 10)
	})
	again := m.scanWhile(m.source().Again(first), scope, func() {})
	if again.Matched != 10 || m.scan(scope).Matched != 20 {
		t.Errorf("got %+v", again.Coverage)
	}
}
