package scan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// This file writes histories of real headers, and adds them up without a scan.

// site is some histories, and all that they were given.
type site struct {
	*testing.T
	sources []Source
	batches []store.Batch
	// repeats gives each batch the same flows, so that segments keep those.
	repeats bool
}

// newSite writes histories of two switches each, which send for the same 12 seconds.
// Each has three segments, one of which may have no summary.
func newSite(t *testing.T, random *rand.Rand, histories int, repeats bool) *site {
	s := &site{T: t, repeats: repeats}
	for i := range uint32(histories) {
		dir := t.TempDir()
		s.writeHistory(dir, random, 2*i+1, 2*i+2)
		source, err := Open(dir)
		check(t, err)
		s.sources = append(s.sources, source)
	}
	return s
}

func (s *site) writeHistory(dir string, random *rand.Rand, epochs ...uint32) {
	const rate, batchSize, rounds, segments = 400, 100, 16, 3
	generators := map[uint32]*traffic.Generator{}
	next := map[uint32]uint64{}
	for _, epoch := range epochs {
		generators[epoch] = traffic.NewGenerator(traffic.Everyday, rate, random.Uint64())
	}
	for segment := range segments {
		w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true, Raw: random.IntN(6) == 0})
		check(s, err)
		for round := range rounds {
			for _, epoch := range epochs {
				b := store.Batch{Switch: switchOf(epoch), Epoch: epoch, Clock: store.Clock{Wall: start.UnixNano()}}
				b.Gap.Lost = random.Uint64N(2) * random.Uint64N(5)
				b.First = next[epoch] + b.Gap.Lost
				b.Records = make([]byte, batchSize*store.RecordSize)
				if s.repeats {
					generators[epoch] = traffic.NewGenerator(traffic.Everyday, 2*rate, uint64(epoch))
					b.Clock.Wall += int64(segment*rounds+round) * int64(time.Second) * batchSize / rate
				}
				generators[epoch].Records(b.Records, b.First, epoch)
				inFabric(&b)
				next[epoch] = b.First + batchSize
				s.batches = append(s.batches, b)
				w.Append(&b)
			}
			if random.IntN(3) > 0 {
				w.Flush()
			}
		}
		for _, epoch := range epochs {
			if segment == segments-1 {
				closed := store.ClosedStream{Switch: switchOf(epoch), Epoch: epoch, Opened: start, Closed: second(14), Exact: true}
				closed.Sent = next[epoch]
				w.CloseStream(&closed)
			}
		}
		check(s, w.Close())
	}
}

// inFabric gives the same places in each batch the same tunnels and drops, so that flows which repeat still do.
func inFabric(b *store.Batch) {
	random := rand.New(rand.NewPCG(uint64(b.Epoch), 0))
	for i := range b.Len() {
		traffic.InFabric(random, b.Record(i))
		b.Record(i).Seal(b.Epoch)
	}
}

func parse(t testing.TB, format string, args ...any) filter.Filter {
	f, err := filter.Parse(fmt.Sprintf(format, args...))
	check(t, err)
	return f
}

func (s *site) randomScope(random *rand.Rand) (scope Scope) {
	b := &s.batches[random.IntN(len(s.batches))]
	r := b.Record(random.IntN(b.Len()))
	port, _, _ := r.Ports()
	filters := []filter.Filter{
		{}, {}, {},
		parse(s, "host %v", r.Src()),
		parse(s, "src host %v and src port %d", r.Src(), port),
		parse(s, "not host %v", r.Dst()),
		parse(s, "host 192.0.2.99"),
		parse(s, "udp or inport %d", r.InPort()),
		parse(s, "host %v and greater 200", r.Src()),
		parse(s, "tcp[40:2] = 1"),
		parse(s, "vxlan 5 or tunnel host 2001:db8:f::2"),
		parse(s, "dropped and tunnel src 192.0.2.1"),
		parse(s, "dropped ttl"),
	}
	scope.Filter = filters[random.IntN(len(filters))]
	if random.IntN(3) == 0 {
		scope.From = start.Add(time.Duration(random.Int64N(6e9)))
	}
	if random.IntN(3) == 0 {
		scope.To = second(6).Add(time.Duration(random.Int64N(6e9)))
	}
	if random.IntN(4) == 0 {
		scope.Switches = []string{switchOf(1 + random.Uint32N(4))}
	}
	steps := []time.Duration{0, time.Second, 3 * time.Second, 700 * time.Millisecond}
	scope.Coarse = Coarse{Flows: random.IntN(3) > 0, Totals: random.IntN(3) == 0, Step: steps[random.IntN(len(steps))]}
	return scope
}

// group is as fine as a scope's sums allow.
type group struct {
	switchName string
	interval   int64
	outPort    uint16
	src        netip.Addr
	number     uint64
}

type sum struct{ packets, bytes uint64 }

// sums is what some records add up to, and how they came.
type sums struct {
	scope                  *Scope
	groups                 map[group]sum
	records, flows, totals int
	ledgers                int
}

func (s *sums) add(g group, at int64, more sum) {
	if s.scope.Coarse.Step > 0 {
		g.interval = at / int64(s.scope.Coarse.Step)
	}
	if s.scope.Coarse.Totals {
		g.src = netip.Addr{}
	}
	if s.scope.Coarse.Totals || s.scope.Coarse.Flows || s.scope.Coarse.FlowsWithMaxima {
		g.number = 0
	}
	s.groups[g] = sum{packets: s.groups[g].packets + more.packets, bytes: s.groups[g].bytes + more.bytes}
}

func (s *sums) addRecord(b *store.Batch, i int) {
	r := b.Record(i)
	port, _ := r.OutPort()
	g := group{switchName: b.Switch, outPort: port, src: r.Src(), number: b.First + uint64(i)}
	s.add(g, b.Clock.UnixNano(r), sum{packets: 1, bytes: uint64(r.FrameLen())})
	s.records++
}

func (s *sums) take(p *Part, _ *struct{}) error {
	for i := range p.Batches {
		for j := range p.Batches[i].Len() {
			s.addRecord(&p.Batches[i], j)
		}
	}
	for _, f := range p.Flows {
		port, _ := f.Key.OutPort()
		s.add(group{switchName: f.Switch, outPort: port, src: f.Key.Src()}, p.FlowsTime, sum{packets: f.Packets, bytes: f.Bytes})
	}
	for _, t := range p.Totals {
		s.add(group{switchName: t.Switch, outPort: t.Port}, t.Second*1e9, sum{packets: t.Packets, bytes: t.Bytes})
	}
	s.flows += len(p.Flows)
	s.totals += len(p.Totals)
	if p.Ledger != nil {
		s.ledgers++
	}
	return nil
}

// truth adds up a scope from what the histories were given.
func (s *site) truth(scope Scope) (want *sums, inRange, lost uint64) {
	want = &sums{scope: &scope, groups: map[group]sum{}}
	for i := range s.batches {
		b := &s.batches[i]
		if len(scope.Switches) > 0 && !slices.Contains(scope.Switches, b.Switch) {
			continue
		}
		for j := range b.Len() {
			at := time.Unix(0, b.Clock.UnixNano(b.Record(j)))
			if at.Before(scope.From) || !scope.To.IsZero() && !at.Before(scope.To) {
				continue
			}
			inRange++
			if j == 0 {
				lost += b.Gap.Lost
			}
			if scope.Filter.Match(b.Record(j)) {
				want.addRecord(b, j)
			}
		}
	}
	return want, inRange, lost
}

// wantTruth scans a source that has all of the site's records.
func (s *site) wantTruth(source Source, scope Scope) (*sums, *Coverage) {
	s.Helper()
	got := &sums{scope: &scope, groups: map[group]sum{}}
	coverage, err := Parts(s.Context(), source, scope, nil, got.take)
	check(s, err)
	want, inRange, lost := s.truth(scope)
	if !maps.Equal(got.groups, want.groups) {
		s.Fatalf("%+v has %d groups, which differ from the %d that were written", scope, len(got.groups), len(want.groups))
	}
	if coverage.Records != inRange || coverage.Matched != uint64(want.records) || coverage.Missing() != lost || coverage.MayLackMore() {
		s.Fatalf("%+v has %d of %d records, and %d lost, but the coverage is %+v", scope, want.records, inRange, lost, coverage)
	}
	return got, coverage
}
