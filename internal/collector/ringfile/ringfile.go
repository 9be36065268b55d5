// Package ringfile looks after the directory of a collector's disk buffers.
//
// A disk buffer is NAME-EPOCH.ring while its stream is open, and
// NAME-EPOCH.closed.ring afterwards. Past lane 0, the lane follows the epoch, as in NAME-EPOCH.lane3.ring.
// Each lane of a switch keeps its latest closed one.
package ringfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"
)

const (
	openSuffix   = ".ring"
	closedSuffix = ".closed.ring"
)

// Lock makes dir if need be, and takes it for this collector alone until the result is closed.
func Lock(dir string) (*os.File, error) {
	lock, err := makeAndOpen(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot keep rings in %s: %w; name a directory that you can write to", dir, err)
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		taken := fmt.Errorf("another collector keeps its rings in %s: stop it, or name another directory", dir)
		return nil, errors.Join(taken, lock.Close())
	}
	return lock, nil
}

func makeAndOpen(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.Open(dir)
}

// Path returns the name of an open stream's file.
func Path(dir, switchName string, lane, epoch uint32) string {
	name := prefix(switchName) + names.Epoch(epoch)
	if lane > 0 {
		name += fmt.Sprint(".lane", lane)
	}
	return filepath.Join(dir, name+openSuffix)
}

// laneOf returns the part of a file's name that gives its lane. It is empty for lane 0.
func laneOf(path string) string {
	stem := strings.TrimSuffix(strings.TrimSuffix(path, closedSuffix), openSuffix)
	return filepath.Ext(stem)
}

// Unretired returns the files in dir whose streams are open, or were when their collector was killed.
func Unretired(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // there is none if rings are in memory
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), openSuffix) && !strings.HasSuffix(e.Name(), closedSuffix) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}

// Retire keeps a closed stream's file in place of the earlier ones of its switch and lane.
func Retire(path, switchName string) error {
	removeErr := removeClosed(filepath.Dir(path), switchName, laneOf(path))
	renameErr := os.Rename(path, strings.TrimSuffix(path, openSuffix)+closedSuffix)
	return errors.Join(removeErr, renameErr)
}

func removeClosed(dir, switchName, lane string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), prefix(switchName)) || !strings.HasSuffix(e.Name(), closedSuffix) || laneOf(e.Name()) != lane {
			continue
		}
		// Two switches can share a prefix, so the file's header decides whose it is.
		path := filepath.Join(dir, e.Name())
		ring, openErr := store.OpenRing(path)
		if openErr != nil {
			continue
		}
		err = errors.Join(err, ring.Close())
		if ring.Switch() == switchName {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// prefix returns how a switch's files begin: with a short form of its name that is safe in a path.
func prefix(switchName string) string {
	safe := strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, switchName)
	return safe[:min(len(safe), 64)] + "-"
}
