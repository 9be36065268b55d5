// Package statefile keeps a small JSON file that can be replaced even on a full disk.
//
// The file has a spare beside it, and both hold on to some disk space. New content is
// written over the spare, and then the two swap names. So Read or a crash finds
// the old content or the new, whole.
package statefile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/ringtap/ringtap/internal/platform/access"
)

const (
	// Reserved is the disk space that a file holds on to, and its spare too.
	Reserved = 192 << 10
	// Kept is what each still holds after Release.
	Kept = 4 << 10

	spareSuffix = ".spare"
)

// Replace gives the file at path new content. If it fails, the old content stays. A group, unless it is nil, may read it.
func Replace(path string, content []byte, group *int) error {
	spare := path + spareSuffix
	if err := overwrite(spare, content); err != nil {
		return err
	}
	if err := access.Grant(spare, group); err != nil {
		return err
	}
	if swap(spare, path) == nil {
		syncDir(filepath.Dir(path))
		reserveFor(spare) // it may have been released
		return nil
	}

	// There is no file to swap with yet, or the file system cannot swap.
	if err := os.Rename(spare, path); err != nil {
		return err
	}
	_ = overwrite(spare, nil) // without a spare, only a full disk makes the next Replace fail
	return nil
}

// Release gives back the disk space that a file holds on to, but for one block of the file and one
// of its spare. The next Replace reserves it again, if the disk has it then.
func Release(path string) {
	content, err := os.ReadFile(path)
	if err != nil {
		return
	}
	// If any of this fails, the space stays reserved.
	_ = os.Truncate(path, int64(len(bytes.TrimRight(content, " "))))
	_ = overwrite(path+spareSuffix, []byte(" "))
	_ = os.Truncate(path+spareSuffix, 1)
}

func reserveFor(path string) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	reserve(f)
	_ = f.Close() // nothing was written through it
}

// syncDir makes a swap last through a crash, before the next Replace writes over what was the file.
func syncDir(path string) {
	dir, err := os.Open(path)
	if err != nil {
		return
	}
	_ = dir.Sync() // not every file system can
	_ = dir.Close()
}

// Read returns the file's content, which may have spaces after it.
func Read(path string) ([]byte, error) {
	return readSettled(func() ([]byte, error) { return os.ReadFile(path) })
}

// readSettled reads until it gets the same twice, since a slow reader's file may become the spare and be written over.
func readSettled(read func() ([]byte, error)) ([]byte, error) {
	const tries = 100
	content, err := read()
	for try := 0; try < tries && err == nil; try++ {
		before := content
		content, err = read()
		if bytes.Equal(content, before) {
			break
		}
	}
	return content, err
}

// overwrite pads the content with spaces to the file's length, since cutting the file would free its space.
func overwrite(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return errors.Join(err, f.Close())
	}
	reserve(f)

	padding := bytes.Repeat([]byte(" "), max(int(info.Size())-len(content), 0))
	_, err = f.Write(append(bytes.Clone(content), padding...))
	return errors.Join(err, f.Sync(), f.Close())
}
