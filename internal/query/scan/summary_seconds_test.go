package scan

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/store"
)

// busySite returns histories of one segment each. Their few flows send so often for 12 seconds that the segments keep each second's.
func busySite(t *testing.T, histories uint32) *site {
	const batchSize, batches, batchesInBlock = 5, 4000, 95
	const tcpNumbers = 72 // are random, so that the records take much more room than their summary
	random := rand.New(rand.NewPCG(2, 4))
	s := &site{T: t}
	for history := range histories {
		dir := t.TempDir()
		w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
		check(t, err)
		next := map[uint32]uint64{}
		flows := make([]byte, batchSize*store.RecordSize)
		traffic.NewGenerator(traffic.Everyday, 2000, uint64(history)).Records(flows, 0, 0)
		for i := range batches {
			epoch := 2*history + 1 + uint32(i%2)
			b := store.Batch{Switch: switchOf(epoch), Epoch: epoch, Records: slices.Clone(flows)}
			b.Clock.Wall = start.Add(time.Duration(i) * 12 * time.Second / batches).UnixNano()
			b.First = next[epoch]
			next[epoch] += batchSize
			for j := range batchSize {
				binary.BigEndian.PutUint64(b.Record(j)[tcpNumbers:], random.Uint64())
			}
			inFabric(&b)
			s.batches = append(s.batches, b)
			w.Append(&b)
			if i%batchesInBlock == 0 {
				w.Flush()
			}
		}
		for epoch, sent := range next {
			closed := store.ClosedStream{Switch: switchOf(epoch), Epoch: epoch, Opened: start, Closed: second(14), Exact: true}
			closed.Sent = sent
			w.CloseStream(&closed)
		}
		check(t, w.Close())
		source, err := Open(dir)
		check(t, err)
		segments, err := source.history.Segments(store.Position{}, store.Position{})
		if err != nil || !segments[0].HasFlowSeconds() {
			t.Fatalf("the segment lacks the flows of each second: %v", err)
		}
		s.sources = append(s.sources, source)
	}
	return s
}

func TestTheSumsOfSecondsAreWhatTheRecordsAddUpTo(t *testing.T) {
	t.Parallel()
	one, two := busySite(t, 1), busySite(t, 2)
	remote := (&fakeCollector{source: one.sources[0]}).remote()
	random := rand.New(rand.NewPCG(1, 4))
	for range 30 {
		scope := two.randomScope(random)
		scope.Coarse.FlowsWithMaxima = scope.Coarse.Flows
		one.wantTruth(one.sources[0], scope)
		one.wantTruth(remote, scope)
		two.wantTruth(two.merged(), scope)
	}
}

func TestOnlyTheEndsOfARangeAreDecoded(t *testing.T) {
	s := busySite(t, 1)
	from, to := second(2).Add(700*time.Millisecond), second(9).Add(300*time.Millisecond)
	s.spoil(func(b store.Block, start int64) int64 {
		first, last := b.Span()
		if first.Before(second(3)) || !last.Before(second(9)) {
			return start // the header, of which the index has a copy
		}
		return b.End().Offset - 1 // the records
	})
	for _, coarse := range []Coarse{{Totals: true}, {FlowsWithMaxima: true}, {Flows: true, Step: 2 * time.Second}} {
		s.wantTruth(s.sources[0], Scope{From: from, To: to, Coarse: coarse})
	}
}

func TestASpanKeepsItsWholeSeconds(t *testing.T) {
	for span, want := range map[Span]Span{
		{From: 1e9, To: 3e9}:                 {From: 1e9, To: 3e9},
		{From: 1e9 + 1, To: 4e9 - 1}:         {From: 2e9, To: 3e9},
		{From: 1e9 + 1, To: 3e9 - 1}:         {},
		{From: -5e9, To: -1}:                 {},
		{From: always.To - 1, To: always.To}: {},
		always:                               {To: always.To / 1e9 * 1e9},
	} {
		got := span.wholeSeconds()
		if got != want && (!got.Empty() || !want.Empty()) {
			t.Errorf("%v has %v", span, got)
		}
	}
}
