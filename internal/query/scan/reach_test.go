package scan

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"
)

func TestTheReachIsThatOfAllThatWasSent(t *testing.T) {
	eachSeed(t, func(m *model, random *rand.Rand) {
		m.writeAtRandom(random, 1+random.IntN(5), true)
		var want Span
		for _, at := range m.sent {
			want = want.With(Through(at.UnixNano(), at.UnixNano()))
		}
		got := m.source().Reach(m.Context())
		if got != want {
			m.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestTheReachOfAMergeSpansItsSourcesAndNoLedger(t *testing.T) {
	early := newModel(t)
	early.writeSteadily(1)
	empty := newModel(t)
	empty.segment(func() {})
	late := newModel(t)
	late.now = second(1000)
	late.openWriter()
	late.send(2, 0, 10)
	late.now = second(9000)
	late.closeStream(2)
	late.writer.Flush()

	merged := Merge(early.source(), empty.source(), late.source())
	got := merged.Reach(t.Context())
	if got != Through(start.UnixNano(), second(1009).UnixNano()) || !empty.source().Reach(t.Context()).Empty() {
		t.Errorf("it reaches from %v to %v", time.Unix(0, got.From), time.Unix(0, got.To))
	}
	if !merged.Live() || early.source().Live() {
		t.Errorf("the merge is live: %v, and the history without a writer: %v", merged.Live(), early.source().Live())
	}
}

func TestAWatchSeesEachBlockAndCanEndTheScan(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(2)
	const blocks, records = 2*10 + 1, 200 // the last block is the ledger
	var sum Advance
	source := m.source()
	source.Watch = func(a Advance) error {
		if a.Reached < sum.Reached {
			t.Errorf("it goes back from %d to %d", sum.Reached, a.Reached)
		}
		sum = Advance{Records: sum.Records + a.Records, Blocks: sum.Blocks + a.Blocks, Reached: a.Reached}
		return nil
	}
	_, err := Batches(t.Context(), source, Scope{MaxParts: 1}, ignore)
	check(t, err)
	if sum.Blocks != blocks || sum.Records < records/2 || sum.Records > records || sum.Reached < second(records/2).UnixNano() {
		t.Errorf("it saw %+v", sum)
	}

	enough := errors.New("enough")
	source.Watch = func(Advance) error { return enough }
	_, err = Batches(t.Context(), source, Scope{}, ignore)
	if !errors.Is(err, enough) {
		t.Errorf("the scan ended with %v", err)
	}
}
