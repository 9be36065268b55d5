package scan

import (
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// This file answers from the flows that a segment's summary has.

// partFlows is the most of them that go into one part.
const partFlows = 4096

// flowRooms has the memory of such parts that have been reset. To get it anew would cost as much as to decode the flows.
var flowRooms = sync.Pool{New: func() any { return new([partFlows]store.Flow) }}

func newFlowsPart(time int64) *Part {
	room, _ := flowRooms.Get().(*[partFlows]store.Flow)
	return &Part{Flows: room[:0], FlowsTime: time, flowRoom: room}
}

// flowSet is flows whose records all lie in the same step as a time, which is in ns since the Unix epoch.
type flowSet struct {
	time int64
	each func(visit func(*store.Flow) bool) error
}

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

func (s *Scope) takesWholeFlowsOf(segment *store.Segment) bool {
	return segment.HasFlows() && s.takesFlows(segment.Span())
}

func (s *Scope) takesFlowSecondsOf(segment *store.Segment) bool {
	takesFlows := s.Coarse.Flows || s.Coarse.FlowsWithMaxima
	return segment.HasFlowSeconds() && takesFlows && s.Coarse.Step%time.Second == 0
}

// flowsOf returns the flows of a whole segment, or nil unless it has some that will do.
func (s *Scope) flowsOf(segment *store.Segment) []flowSet {
	if !s.takesWholeFlowsOf(segment) {
		return s.flowSecondsOf(segment, always)
	}
	flows, _ := segment.Flows()
	if flows == nil {
		return nil
	}
	from, _ := segment.Span()
	return s.ifDecided([]flowSet{{time: from.UnixNano(), each: flows.Each}})
}

// flowSecondsOf returns a segment's flows in some whole seconds, or nil unless it has some that will do.
func (s *Scope) flowSecondsOf(segment *store.Segment, span Span) (sets []flowSet) {
	if !s.takesFlowSecondsOf(segment) {
		return nil
	}
	seconds, _ := segment.FlowSeconds()
	for i := range seconds {
		start := seconds[i].Second * int64(time.Second)
		if span.has(start) {
			sets = append(sets, flowSet{time: start, each: seconds[i].Each})
		}
	}
	return s.ifDecided(sets)
}

// ifDecided returns some flows if the filter needs no more than their keys, or else nil.
func (s *Scope) ifDecided(sets []flowSet) []flowSet {
	if s.Filter.PassesAll() {
		return sets
	}
	decided := true
	for _, set := range sets {
		err := set.each(func(f *store.Flow) bool {
			verdict := s.verdictOn(f)
			decided = verdict == filter.Yes || verdict == filter.No
			return decided
		})
		if err != nil || !decided {
			return nil
		}
	}
	return sets
}

// visitFlows hands on the wanted flows of a set, in parts.
func (w *walk) visitFlows(set flowSet, visit func(item) error) (err error) {
	part := newFlowsPart(set.time)
	damage := set.each(func(f *store.Flow) bool {
		if w.scope.verdictOn(f) == filter.Yes {
			part.Flows = append(part.Flows, *f)
		}
		if len(part.Flows) == partFlows {
			err = visit(item{digest: part})
			part = newFlowsPart(set.time)
		}
		return err == nil
	})
	if err == nil && len(part.Flows) > 0 {
		err = visit(item{digest: part})
	} else {
		part.reset()
	}
	if err == nil && damage != nil {
		return visit(item{damage: damage})
	}
	return err
}
