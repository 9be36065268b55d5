package export

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/metrics"
	"github.com/ringtap/ringtap/internal/query"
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

	state             progress
	loaded            bool
	failing           atomic.Bool
	exported, removed atomic.Uint64
}

// progress is kept in the history's directory. A step is under way while Done is before Planned.
type progress struct {
	Place   string         `json:"place"`
	Done    store.Position `json:"done"`
	Planned store.Position `json:"planned"`
	Claimed bool           `json:"claimed"`
	Seeded  bool           `json:"seeded"`
}

func progressPath(dir string, place Place) string {
	return filepath.Join(dir, fmt.Sprintf("export-%.6x.json", sha256.Sum256([]byte(place.String()))))
}

func (f *Follower) path() string { return progressPath(f.Dir, f.Place) }

func (f *Follower) save(next progress) error {
	text, _ := json.Marshal(next) // it has only text and numbers
	if err := host.ReplaceFile(f.path(), text); err != nil {
		return err
	}
	f.state = next
	return nil
}

// Run exports at intervals until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	for wait := min(f.Every, time.Second); host.Sleep(ctx, wait); {
		if wait = f.Every; !f.CatchUp(ctx) {
			wait = min(wait, retryEvery)
		}
	}
}

// CatchUp exports all that has been written, and reports whether that worked.
func (f *Follower) CatchUp(ctx context.Context) bool {
	end, err := f.End(), f.load(ctx)
	for more := true; more && err == nil; {
		more, err = f.step(ctx, end)
	}
	if failing := err != nil; ctx.Err() == nil && f.failing.Swap(failing) != failing {
		if failing {
			f.Log.Error("cannot export; it will go on from here when it can", "error", err)
		} else {
			f.Log.Info("exporting again")
		}
	}
	return err == nil
}

func (f *Follower) load(ctx context.Context) error {
	if !f.loaded {
		text, err := os.ReadFile(f.path())
		if errors.Is(err, os.ErrNotExist) {
			// With no progress, files of this history that are there already came from elsewhere.
			if err = unclaimed(ctx, f.Place, identify(f.Dir)); err == nil {
				err = f.save(progress{Place: f.Place.String()})
			}
		} else if err == nil && json.Unmarshal(text, &f.state) != nil {
			err = fmt.Errorf("%s is damaged: remove it and this history's files in %v, and the export starts again", f.path(), f.Place)
		}
		if f.loaded = err == nil; err != nil {
			return err
		}
	}
	if f.state.Claimed {
		return nil
	}
	next := f.state
	next.Claimed = true
	if err := claim(ctx, f.Place, identify(f.Dir)); err != nil {
		return err
	}
	return f.save(next)
}

// step does the step that is planned, or plans the next one up to end. It reports whether there was one.
func (f *Follower) step(ctx context.Context, end store.Position) (bool, error) {
	next := f.state
	if next.Done == next.Planned {
		if err := f.plan(&next, end); err != nil || next.Done == next.Planned {
			return false, err
		}
		if err := f.save(next); err != nil {
			return false, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	s := query.Source{Path: f.Dir, Selection: store.Selection{After: next.Done, Until: next.Planned}, Warn: func(text string) { f.Log.Warn(text) }}
	c, err := writeTables(ctx, s, f.Place, fmt.Sprintf("%s-%012d-%010d", identify(f.Dir), next.Done.Segment, next.Done.Offset), !next.Seeded)
	if err != nil {
		return false, err
	}
	if c.End != next.Planned { // a cap has removed the blocks meanwhile
		f.noteRemoved()
	}
	f.exported.Add(c.Matched)
	next.Done, next.Seeded = next.Planned, next.Seeded || c.Matched > 0
	return true, f.save(next)
}

var errPlanned = errors.New("the step is full")

func (f *Follower) plan(next *progress, end store.Position) error {
	history, err := store.OpenHistory(f.Dir)
	if err != nil {
		return err
	}
	history.Damage = func(*store.DamageError) {} // the step reports it
	records := 0
	err = history.Blocks(store.Selection{After: next.Done, Until: end}, func(b store.Block) error {
		if next.Planned == next.Done && next.Done.Segment > 0 && !history.Has(next.Done.Segment) && b.End().Segment > next.Done.Segment+1 {
			f.noteRemoved()
		}
		if next.Planned, records = b.End(), records+b.Len(); records >= stepRecords {
			return errPlanned
		}
		return nil
	})
	if errors.Is(err, errPlanned) {
		return nil
	}
	return err
}

func (f *Follower) noteRemoved() {
	f.removed.Add(1)
	f.Log.Error("the history's cap removed records before they were exported: raise --store-max-size or --store-max-age")
}

// Metrics returns the follower's metrics.
func (f *Follower) Metrics() metrics.Func {
	return func(m metrics.Sink) {
		m.Flag("export_failing", "1 while the Parquet export cannot be written.", f.failing.Load())
		m.Counter("export_records_total", "Records exported as Parquet.", f.exported.Load())
		m.Counter("export_gaps_total", "Times that the history's cap removed records before they were exported.", f.removed.Load())
	}
}
