package query

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

func TestLossesCountWhatEachSwitchSentWhateverTheFilter(t *testing.T) {
	eachQuestion(t, func(_ *rand.Rand, packets []sentPacket, source scan.Source, q sentQuestion) {
		got, err := Losses{Scope: q.scope}.Run(t.Context(), source)
		testkit.Check(t, err)

		records := map[string]uint64{}
		lost := map[string]uint64{}
		lastLoss := map[string]int64{}
		for _, p := range packets {
			switch {
			case !q.inRange(&p):
			case p.lost:
				lost[p.switchName]++
				lastLoss[p.switchName] = p.time
			default:
				records[p.switchName]++
			}
		}
		var allLost uint64
		for _, s := range got.Switches {
			isRight := s.Lost == lost[s.Switch] || s.AtMost && s.Lost > lost[s.Switch]
			if s.Records != records[s.Switch] || !isRight || s.Latest.Empty() != (s.Lost == 0) || s.Latest.To < lastLoss[s.Switch] {
				t.Fatalf("%+v has %+v, and should have %d records and %d lost", q.scope, s, records[s.Switch], lost[s.Switch])
			}
			allLost += s.Lost
			delete(records, s.Switch)
		}
		if len(records) > 0 || allLost != got.Coverage.Lost {
			t.Fatalf("%+v leaves out %v, or its %d lost are not the coverage's %d", q.scope, records, allLost, got.Coverage.Lost)
		}
		if q.scope.To.IsZero() && len(got.Closed) != len(got.Switches) {
			t.Fatalf("%d switches have %d ledgers", len(got.Switches), len(got.Closed))
		}
	})
}

func TestLossesKeepTheLatestLedgersEachOnce(t *testing.T) {
	var result LossesResult
	for epoch := range uint32(maxLedgers + 2) {
		result.addLedger(&store.ClosedStream{Switch: "leaf", Epoch: epoch})
	}
	result.addLedger(&store.ClosedStream{Switch: "leaf", Epoch: 5, Exact: true})
	amended := slices.IndexFunc(result.Closed, func(s store.ClosedStream) bool { return s.Epoch == 5 })
	if len(result.Closed) != maxLedgers || result.Closed[0].Epoch != 2 || !result.Closed[amended].Exact {
		t.Errorf("it has %d from epoch %d on, and %+v", len(result.Closed), result.Closed[0].Epoch, result.Closed[amended])
	}
}
