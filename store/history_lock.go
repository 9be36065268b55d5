package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// The lock file holds the history's ID.
const lockName = "ringtap.lock"

// lockDirectory claims dir for one writer until the returned file is closed. It gives a new history its ID.
func lockDirectory(dir string) (*os.File, error) {
	lock, err := openLockFile(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot keep a history in %s: %w; name a directory that you can write to", dir, err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another collector is writing to %s: stop it, or name another directory", dir), lock.Close())
	}

	info, err := lock.Stat()
	if err == nil && info.Size() == 0 {
		id := strings.ToLower(rand.Text()[:12])
		_, _ = lock.WriteString(id + "\n") // on a full disk, the next writer tries again
	}
	return lock, nil
}

func openLockFile(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
}
