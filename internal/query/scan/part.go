package scan

import (
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// Part is what one block holds of a scope.
type Part struct {
	// Batches holds the records that are wanted.
	Batches []store.Batch
	// Gaps holds the gaps in the time range. They depend on the parts before, so only take sees them.
	Gaps []Gap
	// Ledger is set in a part that holds a wanted stream's ledger.
	Ledger *store.ClosedStream

	// Flows and Totals stand for wanted records that are not in Batches, if the scope's Coarse allows them.
	// All records of the Flows lie in the same step as FlowsTime, which is in ns since the Unix epoch.
	Flows     []store.Flow
	FlowsTime int64
	Totals    []store.PortTotal

	inRange        uint64 // the records in the time range, whether or not they pass the filter
	unknownVersion uint64 // those of them that cannot be shown
	undecided      uint64 // those of them that lack bytes which the filter needs
	runs           []run  // of the wanted switches, whatever their times
	closing        *store.ClosedStream
	vanished       bool // the block's segment went after it was listed
	buffer         store.BlockBuffer
	needed         []uint32               // the numbers of the flows that may have wanted records
	flowRoom       *[partFlows]store.Flow // the memory of Flows, if that is from flowRooms
	copied         []byte                 // the records of a merged part
}

// FlowNumbers is store.BlockBuffer.FlowNumbers for one of the part's batches. The numbers hold throughout the part.
func (p *Part) FlowNumbers(b *store.Batch) []uint32 { return p.buffer.FlowNumbers(b) }

// Gap is consecutive records of one stream that are absent.
type Gap struct {
	Switch string
	Epoch  uint32
	// Next is the number after them.
	Next uint64
	// From and To are the times between which they lie, in ns since the Unix epoch.
	From, To int64
	store.Gap
	Removed uint64

	atMost bool
}

// AtMost reports whether some of the records may lie outside the time range, or may never have been stored.
func (g *Gap) AtMost() bool { return g.atMost }

// run is the numbers that a batch accounts for.
type run struct {
	store.Run
	gap store.Gap
	// The gap lies between the times gapFrom and first, and the records between first and last.
	gapFrom, first, last int64
}

func runOf(b *store.Batch) run {
	r := run{Run: b.Run(), gap: b.Gap}
	r.gapFrom, r.first = b.GapSpan()
	r.last = r.first
	if b.Len() > 0 {
		r.last = b.Clock.UnixNano(b.Record(b.Len() - 1))
	}
	return r
}

// reset empties the part, and keeps its memory.
func (p *Part) reset() {
	if p.flowRoom != nil {
		flowRooms.Put(p.flowRoom)
		p.flowRoom, p.Flows = nil, nil
	}
	p.Batches = p.Batches[:0]
	p.Gaps = p.Gaps[:0]
	p.Flows = p.Flows[:0]
	p.runs = p.runs[:0]
	p.needed = p.needed[:0]
	p.copied = p.copied[:0]
	p.Totals = nil
	p.Ledger, p.closing = nil, nil
	p.inRange, p.unknownVersion = 0, 0
	p.undecided = 0
	p.vanished = false
}

// fill reads an item's block, and keeps what lies in the scope. If that fails, the part is empty.
func (p *Part) fill(it item, scope *Scope) error {
	p.reset()
	if it.digest != nil {
		buffer := p.buffer
		*p = *it.digest
		p.buffer = buffer
	}
	if it.block == nil {
		return nil
	}
	stored, isStored := it.block.(store.Block)
	ledger, err := it.block.Ledger()
	if err != nil {
		return err
	}
	if ledger != nil {
		p.keepLedger(ledger, it, scope)
		return nil
	}
	if it.numbersOnly && isStored {
		return p.fillNumbers(stored, scope)
	}
	if isStored && it.isSummed(stored) {
		return p.fillBesideSums(stored, it.summed, scope)
	}
	if isStored && p.fillFromSummary(stored, it.ruledOut, scope) {
		return nil
	}
	return p.fillRecords(it.block, scope)
}

// fillRecords decodes a block into an empty part.
func (p *Part) fillRecords(b block, scope *Scope) error {
	stored, isStored := b.(store.Block)
	allWanted := isStored && p.wantsAllOf(stored, scope)
	batches, err := b.Read(&p.buffer)
	if err != nil {
		return err
	}
	p.vanished = isStored && len(batches) == 0
	from, to := scope.Bounds()
	for i := range batches {
		batch := &batches[i]
		if !scope.hasSwitch(batch.Switch) {
			continue
		}
		p.runs = append(p.runs, runOf(batch))
		batch.Gap = store.Gap{}
		if allWanted && batch.Len() > 0 {
			p.Batches = append(p.Batches, *batch)
			p.inRange += uint64(batch.Len())
			continue
		}
		counts := filter.Select(&p.Batches, batch, from, to, scope.Filter)
		p.inRange += counts.InRange
		p.unknownVersion += counts.UnknownVersion
		p.undecided += counts.Undecided
	}
	return nil
}

// wantsAllOf reports whether a block's records need not be tried one by one. It has an outline only if all are Known.
func (p *Part) wantsAllOf(b store.Block, scope *Scope) bool {
	if !scope.Filter.PassesAll() || !scope.holds(b.Span()) {
		return false
	}
	_, hasOutline, _ := b.Outline(&p.buffer)
	return hasOutline
}

func (p *Part) keepLedger(ledger *store.ClosedStream, it item, scope *Scope) {
	if !scope.hasSwitch(ledger.Switch) {
		return
	}
	p.closing = ledger
	if !it.numbersOnly && scope.overlaps(ledger.Opened.UnixNano(), ledger.Closed.UnixNano()) {
		p.Ledger = ledger
	}
}

// fillNumbers takes the runs of a block that lies outside the time range.
func (p *Part) fillNumbers(b store.Block, scope *Scope) error {
	runs, err := b.Runs(&p.buffer)
	if err != nil {
		return err
	}
	from, to := b.Span()
	for _, r := range runs {
		if scope.hasSwitch(r.Switch) {
			p.runs = append(p.runs, run{Run: r, gapFrom: from.UnixNano(), first: from.UnixNano(), last: to.UnixNano()})
		}
	}
	return nil
}
