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

func lockDirectory(dir string) (*os.File, error) {
	err := os.MkdirAll(dir, 0o700)
	var lock *os.File
	if err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep a history in %s: %w; name a directory that you can write to", dir, err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another collector is writing to %s: stop it, or name another directory", dir), lock.Close())
	}
	if info, err := lock.Stat(); err == nil && info.Size() == 0 {
		_, _ = lock.WriteString(strings.ToLower(rand.Text()[:12]) + "\n") // on a full disk, the next writer tries again
	}
	return lock, nil
}
