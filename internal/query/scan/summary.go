package scan

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// This file answers from a history's summaries, so that records are decoded only where they must be.
// A summary that cannot be read is no loss: the blocks are read in its place, and report their own errors.

// Coarse says which sums a question takes in place of records. The zero value takes none.
// A question that takes sums must take records too, since not every block has a summary that will do.
type Coarse struct {
	// Flows allows Part.Flows, and Totals allows Part.Totals.
	Flows, Totals bool
	// FlowsWithMaxima allows those Part.Flows that have their Maxima. A collector sends none.
	FlowsWithMaxima bool
	// AnyPort allows a total to stand for all ports of its switch.
	AnyPort bool
	// Step, unless it is 0, keeps a sum from reaching over any of its multiples since the Unix epoch.
	Step time.Duration
}

// fewShare says when flows are few enough to be decoded alone: if they have at most one in so many of a block's records.
const fewShare = 8

// isSelective reports whether the scope may leave out records of its time range.
func (s *Scope) isSelective() bool { return !s.Filter.PassesAll() || len(s.Switches) > 0 }

func (s *Scope) takesTotals() bool {
	return s.Coarse.Totals && s.Filter.PassesAll() && s.Coarse.Step%time.Second == 0
}

func (s *Scope) takesSwitchTotals() bool { return s.takesTotals() && s.Coarse.AnyPort }

func (s *Scope) takesFlowsOf(b store.Block) bool { return s.takesFlows(b.Span()) }

// takesFlows reports whether flows may stand for the records between two times.
func (s *Scope) takesFlows(from, to time.Time) bool {
	if !s.Coarse.Flows || s.Coarse.Step == 0 {
		return s.Coarse.Flows
	}
	step := int64(s.Coarse.Step)
	intoStep := (from.UnixNano()%step + step) % step // never negative, even before 1970
	return to.Sub(from) < time.Duration(step-intoStep)
}

// addressFilter reads the filter of a segment or a block when it is first asked.
type addressFilter struct {
	read   func() store.AddressFilter // nil once it has been called
	filter store.AddressFilter
}

func (f *addressFilter) get() store.AddressFilter {
	if f.read != nil {
		f.filter = f.read()
		f.read = nil
	}
	return f.filter
}

func (f *addressFilter) MayHaveAddress(addr netip.Addr) bool     { return f.get().MayHaveAddress(addr) }
func (f *addressFilter) MayHaveEndpoint(end netip.AddrPort) bool { return f.get().MayHaveEndpoint(end) }

// cannotMatch reports whether no record that an address filter covers can pass the scope's filter.
func (s *Scope) cannotMatch(read func() store.AddressFilter) bool {
	return !s.Filter.PassesAll() && s.Filter.CannotMatch(&addressFilter{read: read})
}

// rulesOut reports whether no record of a segment can pass the filter.
func (s *Scope) rulesOut(segment *store.Segment) bool {
	return s.cannotMatch(func() store.AddressFilter {
		filter, _ := segment.Filter()
		return filter
	})
}

// segmentDigest stands for all records of a segment, or for those of some seconds.
type segmentDigest struct {
	part    *Part
	outline *store.Outline
	// flows, if set, has the wanted records among others. Otherwise the part has them.
	flows []flowSet
}

// summarize returns a segment's digest, or nil if its blocks must be read.
func (w *walk) summarize(s *store.Segment, ruledOut bool) *segmentDigest {
	scope := w.scope
	takesFlows := scope.takesWholeFlowsOf(s) || scope.takesFlowSecondsOf(s)
	mayDo := ruledOut || scope.takesTotals() || takesFlows || len(scope.Switches) > 0
	if !mayDo || !scope.holds(s.Span()) {
		return nil
	}
	outline := w.outlineOf(s)
	if outline == nil {
		return nil
	}

	d := &segmentDigest{part: new(Part), outline: outline}
	d.part.addStretches(outline.Stretches, scope)
	if ruledOut || d.part.inRange == 0 || d.part.fillTotals(s, scope) {
		return d
	}
	d.flows = scope.flowsOf(s)
	if d.flows == nil {
		return nil
	}
	return d
}

// outlineOf returns a segment's outline, or nil unless its summary is of just the blocks that the walk takes.
func (w *walk) outlineOf(s *store.Segment) *store.Outline {
	startsInside := w.after.Segment == s.Number && w.after.Offset > 0
	if startsInside || !s.Finished {
		return nil
	}
	outline, _ := s.Outline()
	if outline == nil || w.until != (store.Position{}) && w.until.Before(outline.End) {
		return nil
	}
	return outline
}

// fillTotals takes a segment's totals if they will do, and reports whether it did.
func (p *Part) fillTotals(s *store.Segment, scope *Scope) bool {
	if !scope.takesTotals() {
		return false
	}
	readTotals := s.Totals
	if scope.Coarse.AnyPort {
		readTotals = s.SwitchTotals
	}
	totals, ok, _ := readTotals()
	p.keepTotals(totals, scope)
	return ok
}

// fillBlockTotals is fillTotals for a block.
func (p *Part) fillBlockTotals(b store.Block, scope *Scope) bool {
	if !scope.takesSwitchTotals() {
		return false
	}
	totals, ok := b.SwitchTotals(&p.buffer)
	p.keepTotals(totals, scope)
	return ok
}

func (p *Part) keepTotals(totals []store.PortTotal, scope *Scope) {
	p.Totals = slices.DeleteFunc(totals, func(t store.PortTotal) bool { return !scope.hasSwitch(t.Switch) })
}

// addStretches takes stretches that lie in the time range.
func (p *Part) addStretches(stretches []store.Stretch, scope *Scope) {
	p.runs = slices.Grow(p.runs, len(stretches))
	for i := range stretches {
		s := &stretches[i]
		if scope.hasSwitch(s.Switch) {
			p.runs = append(p.runs, run{Run: s.Run, gap: s.Gap, gapFrom: s.GapFrom, first: s.From, last: s.To})
			p.inRange += s.Records
		}
	}
}

// fillFromSummary fills an empty part without decoding all of a block, and reports whether it could. If not, the part is still empty.
func (p *Part) fillFromSummary(b store.Block, ruledOut bool, scope *Scope) bool {
	if !p.fillOutline(b, scope) {
		return false
	}
	if ruledOut || p.inRange == 0 || p.fillBlockTotals(b, scope) || p.fillFlows(b, scope) || p.fillNeeded(b, scope) {
		return true
	}
	p.reset()
	return false
}

// fillOutline gives an empty part its runs and its count of records, if there is a chance that no record is needed.
func (p *Part) fillOutline(b store.Block, scope *Scope) bool {
	mayDo := scope.isSelective() || scope.takesFlowsOf(b) || scope.takesSwitchTotals()
	if !mayDo || !scope.holds(b.Span()) {
		return false
	}
	stretches, ok, _ := b.Outline(&p.buffer)
	p.addStretches(stretches, scope)
	return ok
}

// fillFlows tries the filter on a block's flows, and reports whether they tell all that is needed.
// If not, and they leave only a few in doubt, it lists those as needed.
func (p *Part) fillFlows(b store.Block, scope *Scope) bool {
	takesFlows := scope.takesFlowsOf(b)
	if !takesFlows && scope.Filter.PassesAll() {
		return false
	}
	if scope.cannotMatch(func() store.AddressFilter { return b.Filter(&p.buffer) }) {
		return true
	}
	from, _ := b.Span()
	p.FlowsTime = from.UnixNano()

	var number uint32
	var packets uint64
	needsRecords := false
	few := uint64(b.Len() / fewShare)
	ok, _ := b.Flows(&p.buffer, func(f *store.Flow) bool {
		number++
		verdict := scope.verdictOn(f)
		if verdict == filter.No {
			return true
		}
		p.needed = append(p.needed, number)
		packets += f.Packets
		needsRecords = needsRecords || verdict != filter.Yes || !takesFlows
		if !needsRecords {
			p.Flows = append(p.Flows, *f)
		}
		return !needsRecords || packets <= few
	})
	if !ok || packets > few {
		p.needed = p.needed[:0]
	}
	return ok && !needsRecords
}

// fillNeeded decodes only the flows that fillFlows could not rule out, if those are few. It reports whether it did.
func (p *Part) fillNeeded(b store.Block, scope *Scope) bool {
	if len(p.needed) == 0 {
		return false
	}
	batches, err := b.ReadFlows(&p.buffer, p.needed)
	if err != nil || len(batches) == 0 {
		return false
	}
	p.Flows = p.Flows[:0]
	from, to := scope.Bounds()
	for i := range batches {
		p.undecided += filter.Select(&p.Batches, &batches[i], from, to, scope.Filter).Undecided
	}
	return true
}
