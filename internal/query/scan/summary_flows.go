package scan

import (
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// This file answers from the flows of a whole segment.

// partFlows is the most of them that go into one part.
const partFlows = 4096

// verdictOn tries the scope on a flow, whatever its times.
func (s *Scope) verdictOn(f *store.Flow) filter.Verdict {
	switch {
	case !s.hasSwitch(f.Switch):
		return filter.No
	case s.Filter.PassesAll():
		return filter.Yes
	}
	return s.Filter.OnFlow(&f.Key)
}

// flowsOf returns a segment's flows, or nil unless it has them and the filter needs no more than their keys.
func (s *Scope) flowsOf(segment *store.Segment) *store.SegmentFlows {
	flows, _ := segment.Flows()
	if flows == nil || s.Filter.PassesAll() {
		return flows
	}
	decided := true
	err := flows.Each(func(f *store.Flow) bool {
		verdict := s.verdictOn(f)
		decided = verdict == filter.Yes || verdict == filter.No
		return decided
	})
	if err != nil || !decided {
		return nil
	}
	return flows
}

// visitFlows hands on the wanted flows of a segment, in parts.
func (w *walk) visitFlows(s *store.Segment, flows *store.SegmentFlows, visit func(item) error) (err error) {
	from, _ := s.Span()
	wanted := make([]store.Flow, 0, partFlows)
	handOn := func() {
		err = visit(item{digest: &Part{Flows: wanted, FlowsTime: from.UnixNano()}})
		wanted = make([]store.Flow, 0, partFlows)
	}
	damage := flows.Each(func(f *store.Flow) bool {
		if w.scope.verdictOn(f) == filter.Yes {
			wanted = append(wanted, *f)
		}
		if len(wanted) == partFlows {
			handOn()
		}
		return err == nil
	})
	if err == nil && len(wanted) > 0 {
		handOn()
	}
	if err == nil && damage != nil {
		return visit(item{damage: damage})
	}
	return err
}
