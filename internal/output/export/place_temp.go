package export

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A temporary file is locked for as long as it is open, so one that is not locked was left by a process
// that was killed. Its name starts with an underscore, which Spark passes over, and does not end in .parquet.
const tempPrefix = "_ringtap-partial-"

// createTemp makes a file that is to be handed to publish or to discardTemp.
func createTemp(place Place) (*os.File, error) {
	dir, err := place.tempDir()
	if err != nil {
		return nil, err
	}
	for {
		temp, err := os.CreateTemp(dir, tempPrefix)
		if err != nil {
			return nil, err
		}
		_ = unix.Flock(int(temp.Fd()), unix.LOCK_EX) // where there are no locks, nothing is removed as abandoned

		_, err = os.Stat(temp.Name())
		if !errors.Is(err, os.ErrNotExist) {
			return temp, nil
		}
		_ = temp.Close() // another export removed it before it was locked
	}
}

// publish gives a temporary file its name in a place. The temporary file is gone afterwards, even if that fails.
func publish(ctx context.Context, place Place, temp *os.File, name string) error {
	defer discardTemp(temp)
	if err := temp.Sync(); err != nil {
		return err
	}
	return place.put(ctx, temp.Name(), name)
}

// discardTemp removes and closes a temporary file. Either may have been done already.
func discardTemp(temp *os.File) {
	_ = os.Remove(temp.Name())
	_ = temp.Close()
}

// removeAbandonedTemps removes the temporary files that no export has open. What it cannot remove does no harm.
func removeAbandonedTemps(place Place) {
	dir, err := place.tempDir()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), tempPrefix) {
			removeIfUnlocked(filepath.Join(dir, entry.Name()))
		}
	}
}

func removeIfUnlocked(path string) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer file.Close() //nolint:errcheck // nothing was written

	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		_ = os.Remove(path)
	}
}
