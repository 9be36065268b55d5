package export

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"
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

	// ioErrorTries is how often a block that gives an I/O error is tried before it counts as damaged.
	ioErrorTries = 12
	// keptStreams bounds the streams whose numbers are carried from step to step.
	keptStreams = 8192
)

// Follower exports a history as Parquet while it is written, each block once.
//
// It notes which blocks a step will cover before it starts on them, and a step's
// files are named after its start. So a step that was cut short is done again with
// the same blocks, and its files take the place of those that it had written.
type Follower struct {
	// Dir is the history, and End says how far that has been written.
	Dir string
	End func() store.Position
	// Start is what End said when the writer started.
	Start   store.Position
	Place   Place
	Options Options
	Every   time.Duration
	Log     *slog.Logger
	// Capped means that the history has a cap on its size or age.
	Capped bool

	progress       *progress // nil until it is loaded
	tried          bool      // the current step may have written files before
	ioErrors       int       // how many times the current step has met one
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
	next := *f.progress
	isRepeat := f.tried
	f.tried = true
	coverage, err := f.exportStep(ctx, next)
	if err == nil && isRepeat && mayHaveChanged(next, coverage) {
		coverage, err = f.exportStepAfresh(ctx, next)
	}
	if err != nil {
		return err
	}
	f.ioErrors = 0
	if coverage.Removed > 0 || coverage.RemovedSegments > 0 {
		f.gaps.Add(1)
		remedy := "no cap is set, so find out what else removes or cuts its files"
		if f.Capped {
			remedy = "raise --store-max-size or --store-max-age"
		}
		f.Log.Error("records were removed from the history before they were exported: "+remedy, "records", coverage.Removed)
	}
	f.exported.Add(coverage.Matched)

	next.Done = next.Planned
	next.Seeded = next.Seeded || coverage.Matched > 0
	next.Streams = latestStreams(coverage.Streams)
	err = f.save(next)
	f.tried = err != nil
	return err
}

// mayHaveChanged reports whether an earlier try of a step may have put its rows in other files: it
// could read blocks that this one could not, or it was made by a version that kept no streams.
func mayHaveChanged(step progress, coverage *scan.Coverage) bool {
	endHasGone := coverage.End != step.Planned
	return endHasGone || coverage.Removed > 0 || coverage.MayLackMore() || step.Streams == nil
}

// exportStepAfresh removes a step's files, and writes them again.
func (f *Follower) exportStepAfresh(ctx context.Context, step progress) (*scan.Coverage, error) {
	removing, stop := context.WithTimeout(ctx, stepTimeout)
	defer stop()
	stem := step.stem(storeID(f.Dir))
	if err := f.Place.remove(removing, stem+"-"); err != nil {
		// The place may be one that can only be written to, which must not end the export.
		f.Log.Warn("cannot remove the files of an export that was cut short, so some records may be there twice",
			"files", stem+"-*", "error", err)
	}
	return f.exportStep(ctx, step)
}

func (f *Follower) exportStep(ctx context.Context, step progress) (*scan.Coverage, error) {
	ctx, stop := context.WithTimeout(ctx, stepTimeout)
	defer stop()
	source, err := scan.Open(f.Dir)
	if err != nil {
		return nil, err
	}
	var ioError error
	source.Damage = func(err error) {
		if errors.Is(err, syscall.EIO) && f.ioErrors < ioErrorTries {
			ioError = err
			stop()
			return
		}
		f.Log.Warn(err.Error())
	}

	source = source.Between(step.Done, step.Planned, step.Streams)
	coverage, err := newDataset(f.Place, step.stem(storeID(f.Dir)), f.Options).export(ctx, source, scan.Scope{}, !step.Seeded)
	if ioError != nil {
		f.ioErrors++
		return nil, ioError
	}
	return coverage, err
}

// latestStreams drops the streams that were heard of longest ago, if there are too many.
func latestStreams(streams scan.Streams) scan.Streams {
	epochs := slices.SortedFunc(maps.Keys(streams), func(a, b uint32) int { return cmp.Compare(streams[b].At, streams[a].At) })
	for _, epoch := range epochs[min(len(epochs), keptStreams):] {
		delete(streams, epoch)
	}
	return streams
}

// Metrics returns the follower's metrics.
func (f *Follower) Metrics() metrics.Func {
	return func(m metrics.Sink) {
		m.Flag("export_failing", "1 while the Parquet export cannot be written.", f.failing.Load())
		m.Counter("export_records_total", "Records exported as Parquet.", f.exported.Load())
		m.Counter("export_gaps_total", "Times that records were removed from the history before they were exported.", f.gaps.Load())
	}
}
