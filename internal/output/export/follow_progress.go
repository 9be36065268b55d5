package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// progress is kept in the history's directory. A step is under way while Done is before Planned.
type progress struct {
	Place   string         `json:"place"`
	Done    store.Position `json:"done"`
	Planned store.Position `json:"planned"`
	Claimed bool           `json:"claimed"`
	Seeded  bool           `json:"seeded"`
	// Streams is how far each stream had come at Done.
	Streams scan.Streams `json:"streams"`
	// Renumbered counts the times that the history's segments started again from 1.
	Renumbered int `json:"renumbered"`
}

// stem returns how the names of the next step's files start.
func (p progress) stem(storeID string) string {
	stem := fmt.Sprintf("%s-%012d-%010d", storeID, p.Done.Segment, p.Done.Offset)
	if p.Renumbered > 0 {
		stem += fmt.Sprintf("-r%d", p.Renumbered)
	}
	return stem
}

func progressPath(dir string, place Place) string {
	return filepath.Join(dir, fmt.Sprintf("export-%.6x.json", sha256.Sum256([]byte(place.String()))))
}

func (f *Follower) save(next progress) error {
	text, _ := json.Marshal(next) // it has only text and numbers
	if err := host.ReplaceFile(progressPath(f.Dir, f.Place), text); err != nil {
		return err
	}
	f.progress = &next
	return nil
}

// resume reads the progress if that is still to do, and claims the place.
func (f *Follower) resume(ctx context.Context) error {
	if f.progress == nil {
		if err := f.load(ctx); err != nil {
			return err
		}
	}
	if f.progress.Claimed {
		return nil
	}
	if err := claim(ctx, f.Place, storeID(f.Dir)); err != nil {
		return err
	}
	next := *f.progress
	next.Claimed = true
	return f.save(next)
}

func (f *Follower) load(ctx context.Context) error {
	path := progressPath(f.Dir, f.Place)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		// With no progress, files of this history that are there already came from elsewhere.
		if err := checkUnclaimed(ctx, f.Place, storeID(f.Dir)); err != nil {
			return err
		}
		return f.saveStart(progress{Place: f.Place.String()})
	}
	if err != nil {
		return err
	}

	var saved progress
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("%s is damaged: remove it and this history's files in %v, and the export starts again", path, f.Place)
	}
	// An earlier version numbered its segments from 1 again once a cap had removed them all.
	if f.Start.Segment > 0 && saved.Planned.Segment >= f.Start.Segment && saved.Planned.Offset > 0 {
		saved.Renumbered++
		return f.saveStart(saved)
	}
	f.progress = &saved
	f.tried = saved.Done != saved.Planned
	return nil
}

// saveStart starts an export at a numbered segment, so that it shows if a cap gets there first.
func (f *Follower) saveStart(start progress) error {
	history, err := store.OpenHistory(f.Dir)
	if err != nil {
		return err
	}
	segments, err := history.Segments(store.Position{}, store.Position{})
	if err != nil {
		return err
	}

	first := cmp.Or(f.Start.Segment, f.End().Segment)
	if len(segments) > 0 {
		first = min(first, segments[0].Number)
	}
	start.Done = store.Position{Segment: first}
	start.Planned = start.Done
	if first == 1 && start.Renumbered == 0 {
		start.Streams = scan.Streams{} // no stream came before
	}
	return f.save(start)
}
