package scan

import (
	"context"
	"maps"
	"slices"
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

func (e *Extent) add(first, last time.Time, records int) {
	if e.Records == 0 || first.Before(e.First) {
		e.First = first
	}
	if e.Records == 0 || last.After(e.Last) {
		e.Last = last
	}
	e.Records += uint64(records)
}

// Extent returns what can be read of the source. Damage is left for a scan to report.
func (s Source) Extent(ctx context.Context, withSwitches bool) Extent {
	var extent Extent
	s.Damage = nil
	isRing := s.history == nil
	if !isRing {
		// The index has the times, and only the newest segment is read for the names.
		_ = s.history.Blocks(store.Selection{}, func(b store.Block) error {
			if b.Len() > 0 {
				first, last := b.Span()
				extent.add(first, last, b.Len())
				s.after = store.Position{Segment: b.End().Segment}
			}
			return nil
		})
		if !withSwitches {
			return extent
		}
	}

	switches := map[string]bool{}
	_, _ = Batches(ctx, s, Scope{}, func(b *store.Batch) error {
		switches[b.Switch] = true
		if isRing && b.Len() > 0 {
			first := time.Unix(0, b.Clock.UnixNano(b.Record(0)))
			last := time.Unix(0, b.Clock.UnixNano(b.Record(b.Len()-1)))
			extent.add(first, last, b.Len())
		}
		return nil
	})
	if withSwitches {
		extent.Switches = slices.Sorted(maps.Keys(switches))
	}
	return extent
}
