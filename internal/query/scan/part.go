package scan

import (
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// Part is what one block holds of a scope.
type Part struct {
	// Batches holds the records that are wanted, and the gaps in the time range. A gap has a batch of its own.
	Batches []store.Batch
	// Ledger is set in a part that holds a wanted stream's ledger.
	Ledger *store.ClosedStream

	inRange        uint64 // the records in the time range, whether or not they pass the filter
	gapBeyondRange bool
	buffer         store.BlockBuffer
}

// fill reads a block, and keeps what lies in the scope. If that fails, the part is empty.
func (p *Part) fill(b block, scope *Scope) error {
	*p = Part{Batches: p.Batches[:0], buffer: p.buffer}
	ledger, err := b.Ledger()
	if err != nil {
		return err
	}
	if ledger != nil && scope.hasSwitch(ledger.Switch) {
		p.Ledger = ledger
	}

	batches, err := b.Read(&p.buffer)
	if err != nil {
		return err
	}
	from, to := scope.Bounds()
	for i := range batches {
		batch := &batches[i]
		if !scope.hasSwitch(batch.Switch) {
			continue
		}
		p.keepGap(batch, from, to)
		batch.Gap = store.Gap{}
		p.inRange += filter.Select(&p.Batches, batch, from, to, scope.Filter)
	}
	return nil
}

// keepGap keeps the gap before a batch, if any of it lies in the time range.
func (p *Part) keepGap(b *store.Batch, from, to int64) {
	if b.Gap == (store.Gap{}) {
		return
	}
	first, last := b.GapSpan()
	if last < from || first >= to {
		return
	}
	gap := b.Slice(0, 0)
	gap.Clock.Wall = last
	p.Batches = append(p.Batches, gap)

	beyondRange := first < from || last >= to
	if beyondRange && b.Gap.Missed() > 0 {
		p.gapBeyondRange = true
	}
}
