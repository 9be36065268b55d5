package console

import (
	"context"
	"encoding/json"
	"time"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/doctor"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// lossesAnswer is what the stored records say of each switch and each closed stream.
type lossesAnswer struct {
	Switches []switchLosses `json:"switches"`
	Closed   []closedStream `json:"closed_streams"`
	Problems []doctor.Check `json:"problems"`
	Coverage *scan.Coverage `json:"coverage"`
}

type switchLosses struct {
	Switch      string    `json:"switch"`
	Records     uint64    `json:"records"`
	Lost        uint64    `json:"lost"`
	Overrun     uint64    `json:"overrun"`
	Unstored    uint64    `json:"unstored"`
	Removed     uint64    `json:"removed"`
	Skipped     uint64    `json:"skipped"`
	AtMost      bool      `json:"at_most"`
	LossUnknown bool      `json:"loss_unknown"`
	LatestGap   *timeSpan `json:"latest_gap"`
}

type closedStream struct {
	Switch string    `json:"switch"`
	Epoch  string    `json:"epoch"`
	Opened time.Time `json:"opened"`
	Closed time.Time `json:"closed"`
	Exact  bool      `json:"exact"`
	store.Ledger
	Unstored uint64 `json:"unstored"`
}

func newLosses(*params) question {
	return func(ctx context.Context, r *reading) (*reply, error) {
		r.scope.Filter = filter.Filter{} // nobody knows which filter a lost record would have passed
		result, err := query.Losses{Scope: r.scope}.Run(ctx, r.source)
		if err != nil {
			return nil, err
		}
		losses := lossesAnswer{Switches: []switchLosses{}, Closed: []closedStream{}, Coverage: result.Coverage}
		losses.Problems = report.StoredProblems(&result)
		for _, s := range result.Switches {
			losses.Switches = append(losses.Switches, switchLosses{
				Switch: s.Switch, Records: s.Records,
				Lost: s.Lost, Overrun: s.Overrun, Unstored: s.Unstored, Removed: s.Removed, Skipped: s.Skipped,
				AtMost: s.AtMost, LossUnknown: s.LossUnknown, LatestGap: spanOrNil(s.Latest),
			})
		}
		for _, s := range result.Closed {
			losses.Closed = append(losses.Closed, closedStream{
				Switch: s.Switch, Epoch: names.Epoch(s.Epoch), Opened: s.Opened.UTC(), Closed: s.Closed.UTC(),
				Exact: s.Exact, Ledger: s.Ledger, Unstored: s.Unstored,
			})
		}

		answer := &reply{Found: units.Counted(result.Coverage.Records, "record"), coverage: result.Coverage}
		answer.Answer, err = json.Marshal(losses)
		answer.addCommand("top", "--group", "switch")
		return answer, err
	}
}
