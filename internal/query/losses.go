package query

import (
	"context"
	"maps"
	"slices"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// maxLedgers is the most closed streams that a LossesResult lists.
const maxLedgers = 1000

// Losses asks how many records each switch has in a time range, and how many it lacks. It takes no notice of a filter.
type Losses struct{ scan.Scope }

// LossesResult is the switches in the order of their names.
type LossesResult struct {
	Switches []SwitchLosses
	// Closed has the ledgers of the latest streams that were open in the range and have closed, in the order of their closing.
	Closed   []store.ClosedStream
	Coverage *scan.Coverage
}

// SwitchLosses is one switch's part of a coverage.
type SwitchLosses struct {
	Switch  string
	Records uint64
	store.Gap
	Removed uint64
	// AtMost and LossUnknown are as in a coverage.
	AtMost, LossUnknown bool
	// Latest is the span of the latest gap. It is empty if there is none.
	Latest scan.Span
}

// Run answers from the history's summaries where it can.
func (q Losses) Run(ctx context.Context, source scan.Source) (result LossesResult, err error) {
	scope := scan.Scope{From: q.From, To: q.To, Switches: q.Switches, MaxParts: q.MaxParts}
	scope.Coarse = scan.Coarse{Flows: true, Totals: true, AnyPort: true}
	table := lossTable{}
	result.Coverage, err = scan.Parts(ctx, source, scope, nil, func(p *scan.Part, _ *struct{}) error {
		table.add(p)
		if p.Ledger != nil {
			result.addLedger(p.Ledger)
		}
		return nil
	})
	if err != nil {
		return result, err
	}

	for _, name := range result.Coverage.LossUnknownAt() {
		table.of(name).LossUnknown = true
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		result.Switches = append(result.Switches, *table[name])
	}
	return result, nil
}

// addLedger keeps a ledger in place of the one that it amends, if any.
func (r *LossesResult) addLedger(ledger *store.ClosedStream) {
	r.Closed = slices.DeleteFunc(r.Closed, func(s store.ClosedStream) bool { return s.Epoch == ledger.Epoch && s.Switch == ledger.Switch })
	kept := *ledger
	kept.Missing = nil
	r.Closed = append(r.Closed, kept)
	r.Closed = r.Closed[max(len(r.Closed)-maxLedgers, 0):]
}

type lossTable map[string]*SwitchLosses

func (t lossTable) of(name string) *SwitchLosses {
	if t[name] == nil {
		t[name] = &SwitchLosses{Switch: name}
	}
	return t[name]
}

func (t lossTable) add(p *scan.Part) {
	for i := range p.Batches {
		t.of(p.Batches[i].Switch).Records += uint64(p.Batches[i].Len())
	}
	for i := range p.Flows {
		t.of(p.Flows[i].Switch).Records += p.Flows[i].Packets
	}
	for i := range p.Totals {
		t.of(p.Totals[i].Switch).Records += p.Totals[i].Packets
	}
	for i := range p.Gaps {
		t.of(p.Gaps[i].Switch).addGap(&p.Gaps[i])
	}
}

func (s *SwitchLosses) addGap(gap *scan.Gap) {
	s.Lost += gap.Lost
	s.Overrun += gap.Overrun
	s.Unstored += gap.Unstored
	s.Skipped += gap.Skipped
	s.Removed += gap.Removed
	count, span := missingIn(gap)
	s.AtMost = s.AtMost || count > 0 && gap.AtMost()
	if count > 0 && (s.Latest.Empty() || span.To > s.Latest.To) {
		s.Latest = span
	}
}
