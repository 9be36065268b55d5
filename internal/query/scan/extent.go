package scan

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/store"
)

// Extent is what a whole source holds. It helps a user whose question found nothing.
type Extent struct {
	Records     uint64
	First, Last time.Time
	// Switches are those of the latest records. They are nil unless they were asked for.
	Switches []string
}

func (e *Extent) add(first, last time.Time, records uint64) {
	if e.Records == 0 || first.Before(e.First) {
		e.First = first
	}
	if e.Records == 0 || last.After(e.Last) {
		e.Last = last
	}
	e.Records += records
}

func (e *Extent) addSwitch(name string) {
	i, found := slices.BinarySearch(e.Switches, name)
	if !found {
		e.Switches = slices.Insert(e.Switches, i, name)
	}
}

// Extent returns what can be read of the source. Damage, and a collector that does not answer, are left for a scan to report.
func (s Source) Extent(ctx context.Context, withSwitches bool) Extent {
	switch {
	case s.merged != nil:
		return mergedExtent(ctx, s.merged, withSwitches)
	case s.collector != nil:
		return s.collector.extent(ctx, withSwitches)
	case s.history != nil:
		extent, _ := s.HistoryExtent(withSwitches, ctx.Err)
		return extent
	}
	return s.ringExtent(ctx, withSwitches)
}

func mergedExtent(ctx context.Context, sources []Source, withSwitches bool) (all Extent) {
	extents := make([]Extent, len(sources))
	var asked sync.WaitGroup
	for i, s := range sources {
		asked.Go(func() { extents[i] = s.Extent(ctx, withSwitches) })
	}
	asked.Wait()
	for _, e := range extents {
		if e.Records > 0 {
			all.add(e.First, e.Last, e.Records)
		}
		for _, name := range e.Switches {
			all.addSwitch(name)
		}
	}
	return all
}

// HistoryExtent is Extent for a history. It calls pause between small pieces of work, and stops at its first error.
func (s Source) HistoryExtent(withSwitches bool, pause func() error) (extent Extent, err error) {
	segments, err := s.history.Segments(store.Position{}, store.Position{})
	if err != nil {
		return extent, err
	}
	var latest []store.Block
	for i := range segments {
		blocks, _ := segments[i].Blocks(func(*store.DamageError) {})
		for _, b := range blocks {
			if b.Len() > 0 {
				first, last := b.Span()
				extent.add(first, last, uint64(b.Len()))
				latest = blocks
			}
		}
		if err := pause(); err != nil {
			return extent, err
		}
	}
	if !withSwitches {
		return extent, nil
	}

	var buffer store.BlockBuffer
	for _, b := range latest {
		runs, _ := b.Runs(&buffer)
		for _, r := range runs {
			extent.addSwitch(r.Switch)
		}
		if err := pause(); err != nil {
			return extent, err
		}
	}
	return extent, nil
}

func (s Source) ringExtent(ctx context.Context, withSwitches bool) (extent Extent) {
	s.Damage = nil
	_, _ = Batches(ctx, s, Scope{}, func(b *store.Batch) error {
		first := time.Unix(0, b.Clock.UnixNano(b.Record(0)))
		last := time.Unix(0, b.Clock.UnixNano(b.Record(b.Len()-1)))
		extent.add(first, last, uint64(b.Len()))
		if withSwitches {
			extent.addSwitch(b.Switch)
		}
		return nil
	})
	return extent
}
