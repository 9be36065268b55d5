package scan

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/store"
)

func inDoubt(c *Coverage, switchName string, at time.Time) bool {
	return slices.ContainsFunc(c.Doubts, func(d Doubt) bool {
		return (d.Switch == "" || d.Switch == switchName) && d.Overlaps(Through(at.UnixNano(), at.UnixNano()))
	})
}

func TestEveryRecordThatIsNotCountedLiesInADoubt(t *testing.T) {
	eachSeed(t, func(m *model, random *rand.Rand) {
		m.writeAtRandom(random, 5, true)
		whole := m.scan(Scope{})
		if len(whole.Doubts) > 0 {
			m.Fatalf("a whole history has %+v", whole.Doubts)
		}
		m.harm(random, 2+random.IntN(4))
		a := m.scan(Scope{})
		for _, id := range m.unaccounted(a, Scope{}) {
			if !inDoubt(a.Coverage, switchOf(id.epoch), m.sent[id]) {
				m.Fatalf("%+v, sent at %v, lies in none of %+v", id, m.sent[id], a.Doubts)
			}
		}
	})
}

func TestAnInexactStreamIsInDoubtUntilItsSwitchHasAnother(t *testing.T) {
	m := newModel(t)
	m.segment(func() {
		m.send(1, 0, 10)
		ledger := store.Ledger{Sent: 10}
		m.writer.CloseStream(&store.ClosedStream{Switch: "leaf1", Epoch: 1, Opened: start, Closed: second(12), Ledger: ledger})
		clock := store.Clock{Wall: second(20).UnixNano()}
		next := store.Batch{Switch: "leaf1", Epoch: 2, Records: make([]byte, store.RecordSize), Clock: clock}
		next.Record(0).Set(&store.Fields{})
		m.writer.Append(&next)
	})
	got := m.scan(Scope{}).Doubts
	want := Doubt{Switch: "leaf1", Span: Span{From: second(9).UnixNano(), To: second(20).UnixNano()}}
	if !slices.Equal(got, []Doubt{want}) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAnOutageThatWasBookedLateLeavesNoDoubtAboutTheNextStream(t *testing.T) {
	m := newModel(t)
	record := func(epoch uint32, number uint64, at int) {
		b := store.Batch{Switch: "leaf1", Epoch: epoch, First: number, Records: make([]byte, store.RecordSize)}
		b.Clock = store.Clock{Wall: second(at).UnixNano()}
		b.Record(0).Set(&store.Fields{Seq: uint32(number)})
		m.writer.Append(&b)
	}
	m.segment(func() {
		m.send(1, 0, 10)
		record(2, 0, 20)
		outage := store.Batch{Switch: "leaf1", Epoch: 1, First: 21, Gap: store.Gap{Lost: 11}, GapStart: second(9).UnixNano()}
		outage.Clock = store.Clock{Wall: second(21).UnixNano()}
		m.writer.Append(&outage)
		ledger := store.Ledger{Sent: 21}
		m.writer.CloseStream(&store.ClosedStream{Switch: "leaf1", Epoch: 1, Opened: start, Closed: second(21), Ledger: ledger})
		record(2, 1, 40)
	})
	for _, scope := range []Scope{{}, {From: second(15)}} {
		c := m.scan(scope).Coverage
		if c.Lost != 11 || !inDoubt(c, "leaf1", second(21)) || inDoubt(c, "leaf1", second(22)) {
			t.Errorf("from %v, %d are lost, and the doubts are %+v", scope.From, c.Lost, c.Doubts)
		}
	}
}

func TestTheSpanIsWhatTheSourceCoversOfTheRange(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(3)
	at := func(n int) int64 { return second(n).UnixNano() }
	for _, c := range []struct {
		scope Scope
		want  Span
	}{
		{Scope{}, Through(at(0), at(299))},
		{Scope{From: second(-50), To: second(100)}, Span{From: at(0), To: at(100)}},
		{Scope{From: second(199).Add(1), To: second(200)}, Span{From: at(199) + 1, To: at(200)}},
		{Scope{From: second(250), To: second(900)}, Through(at(250), at(299))},
	} {
		got := m.scan(c.scope).Span
		if got != c.want {
			t.Errorf("%v to %v: got %+v, want %+v", c.scope.From, c.scope.To, got, c.want)
		}
	}
}

func TestBlocksOutsideTheWindowsAreNotRead(t *testing.T) {
	m := newModel(t)
	m.writeSteadily(3)
	window := func(n int) Span { return Through(second(n).UnixNano(), second(n).UnixNano()) }
	a := m.scan(Scope{Windows: []Span{window(10), window(259)}})
	if a.Records != 20 || a.accounted[recordID{1, 10}] != 1 || a.accounted[recordID{1, 259}] != 1 || a.Missing() > 0 {
		t.Errorf("%+v", a.Coverage)
	}
}
