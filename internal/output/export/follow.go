package export

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/metrics"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

const (
	// stepRecords bounds what one failure makes the follower do again.
	stepRecords = fileRows
	stepTimeout = 15 * time.Minute
	retryEvery  = 5 * time.Second
)

// Follower exports a history as Parquet while it is written, each block once.
//
// It notes which blocks a step will cover before it starts on them, and a step's
// files are named after its start. So a step that was cut short is done again with
// the same blocks, and its files take the place of those that it had written.
type Follower struct {
	// Dir is the history, and End says how far that has been written.
	Dir   string
	End   func() store.Position
	Place Place
	Every time.Duration
	Log   *slog.Logger

	progress       *progress // nil until it is loaded
	failing        atomic.Bool
	exported, gaps atomic.Uint64
}

// Run exports at intervals until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	wait := min(f.Every, time.Second)
	for host.Sleep(ctx, wait) {
		wait = f.Every
		if !f.CatchUp(ctx) {
			wait = min(wait, retryEvery)
		}
	}
}

// CatchUp exports all that has been written, and reports whether that worked.
func (f *Follower) CatchUp(ctx context.Context) bool {
	err := f.exportUpTo(ctx, f.End())
	failing := err != nil
	if ctx.Err() != nil {
		return !failing // being stopped is no failure of the export
	}

	wasFailing := f.failing.Swap(failing)
	if failing && !wasFailing {
		f.Log.Error("cannot export; it will go on from here when it can", "error", err)
	}
	if wasFailing && !failing {
		f.Log.Info("exporting again")
	}
	return !failing
}

func (f *Follower) exportUpTo(ctx context.Context, end store.Position) error {
	if err := f.resume(ctx); err != nil {
		return err
	}
	for {
		if f.progress.Done == f.progress.Planned {
			if err := f.planStep(end); err != nil {
				return err
			}
		}
		if f.progress.Done == f.progress.Planned {
			return nil
		}
		if err := f.doStep(ctx); err != nil {
			return err
		}
	}
}

var errStepFull = errors.New("the step is full")

// planStep notes the blocks of the next step, if there are any before end.
func (f *Follower) planStep(end store.Position) error {
	history, err := store.OpenHistory(f.Dir)
	if err != nil {
		return err
	}
	history.Damage = func(*store.DamageError) {} // the step reports it

	next := *f.progress
	records := 0
	err = history.Blocks(store.Selection{After: next.Done, Until: end}, func(b store.Block) error {
		isFirst := next.Planned == next.Done
		skipsSegments := next.Done.Segment > 0 && b.End().Segment > next.Done.Segment+1
		if isFirst && skipsSegments && !history.Has(next.Done.Segment) {
			f.noteGap()
		}
		next.Planned = b.End()
		records += b.Len()
		if records >= stepRecords {
			return errStepFull
		}
		return nil
	})
	if err != nil && !errors.Is(err, errStepFull) {
		return err
	}
	if next.Planned == next.Done {
		return nil
	}
	return f.save(next)
}

// doStep exports the blocks that are planned.
func (f *Follower) doStep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	source, err := scan.Open(f.Dir)
	if err != nil {
		return err
	}
	source.Damage = func(err error) { f.Log.Warn(err.Error()) }

	next := *f.progress
	stem := fmt.Sprintf("%s-%012d-%010d", storeID(f.Dir), next.Done.Segment, next.Done.Offset)
	coverage, err := newDataset(f.Place, stem).export(ctx, source.Between(next.Done, next.Planned), scan.Scope{}, !next.Seeded)
	if err != nil {
		return err
	}
	if coverage.End != next.Planned { // a cap has removed the blocks meanwhile
		f.noteGap()
	}
	f.exported.Add(coverage.Matched)

	next.Done = next.Planned
	next.Seeded = next.Seeded || coverage.Matched > 0
	return f.save(next)
}

func (f *Follower) noteGap() {
	f.gaps.Add(1)
	f.Log.Error("the history's cap removed records before they were exported: raise --store-max-size or --store-max-age")
}

// Metrics returns the follower's metrics.
func (f *Follower) Metrics() metrics.Func {
	return func(m metrics.Sink) {
		m.Flag("export_failing", "1 while the Parquet export cannot be written.", f.failing.Load())
		m.Counter("export_records_total", "Records exported as Parquet.", f.exported.Load())
		m.Counter("export_gaps_total", "Times that the history's cap removed records before they were exported.", f.gaps.Load())
	}
}
