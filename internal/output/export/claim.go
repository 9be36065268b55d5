package export

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ringtap/ringtap/store"
)

// A place has an empty file here for each store that has been exported to it.
const claims = "_stores/"

var errClaimed = errors.New("has an export of this store already, and would get its records twice")

// storeID returns what the names of a store's files start with.
func storeID(path string) string {
	history, err := store.OpenHistory(path)
	if err == nil && history.ID() != "" {
		return escape(history.ID())
	}
	absolute, _ := filepath.Abs(path)
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(absolute)))
}

// claim marks a place as having a store's records.
func claim(ctx context.Context, place Place, id string) error {
	temp, err := createTemp(place)
	if err != nil {
		return err
	}
	return publish(ctx, place, temp, claims+id)
}

func checkUnclaimed(ctx context.Context, place Place, id string) error {
	claimed, err := place.has(ctx, claims+id)
	if claimed {
		return fmt.Errorf("%v %w: name another place, or give `collector export` --force to replace it", place, errClaimed)
	}
	return err
}
