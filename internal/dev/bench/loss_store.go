package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/store"
)

// This file is what a run of a Loss adds when its collector keeps a history.

// mostStoredSize is more than a record of everyday traffic takes in a history.
const mostStoredSize = 16

// everydayRecords returns records that are as hard to store as a busy switch's, at a rate from now on.
func everydayRecords(rate float64) softswitch.RecordSource {
	loop := traffic.NewLoop(traffic.Everyday, rate)
	loop.StartAt(softswitch.Clock(time.Now()))
	return loop.Records
}

// bookHistory fills in the size of a run's history, once its collector has stopped.
// It fails unless the history holds, whole, every collected record that is not counted as unstored.
func (r *Run) bookHistory(ctx context.Context, dir string) error {
	history, err := store.OpenHistory(dir)
	if err != nil {
		return err
	}
	var stored uint64
	err = history.Scan(time.Time{}, time.Time{}, func(b *store.Batch) error {
		for i := range b.Len() {
			record := b.Record(i)
			if !record.Sealed(b.Epoch) || record.Seq() != uint32(b.First)+uint32(i) {
				return fmt.Errorf("record %d of the history is not whole", b.First+uint64(i))
			}
		}
		stored += uint64(b.Len())
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if stored+r.unstored() != r.Collected {
		return fmt.Errorf("the history holds %d of %d records, and %d are counted as unstored", stored, r.Collected, r.unstored())
	}
	r.StoredBytes = new(sizeOf(dir))
	return nil
}

func (r *Run) unstored() uint64 {
	if r.Unstored == nil {
		return 0
	}
	return *r.Unstored
}

// storeCells returns how many runs at a point left nothing unstored, and the median bytes that a stored record took.
func (p *point) storeCells() []string {
	allStored := 0
	var sizes []float64
	for _, r := range p.runs {
		if r.unstored() == 0 {
			allStored++
		}
		if r.StoredBytes != nil {
			sizes = append(sizes, float64(*r.StoredBytes)/float64(max(r.Collected-r.unstored(), 1)))
		}
	}
	size := "-"
	if len(sizes) > 0 {
		size = fmt.Sprintf("%.1f", median(sizes))
	}
	return []string{fmt.Sprintf("%d of %d", allStored, len(p.runs)), size}
}
