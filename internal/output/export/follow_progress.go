package export

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/store"
)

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
		return f.save(progress{Place: f.Place.String()})
	}
	if err != nil {
		return err
	}

	var saved progress
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("%s is damaged: remove it and this history's files in %v, and the export starts again", path, f.Place)
	}
	f.progress = &saved
	return nil
}
