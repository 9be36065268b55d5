package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
)

// tempPrefix starts the name of every file and directory that a benchmark makes for itself.
const tempPrefix = "ringtap-bench-"

// scratch makes a directory below dir that has room for size bytes.
func scratch(dir string, size int64) (path string, remove func(), err error) {
	if err := checkRoom(dir, size); err != nil {
		return "", nil, err
	}
	path, err = os.MkdirTemp(dir, tempPrefix)
	if err != nil {
		return "", nil, err
	}
	return path, func() { _ = os.RemoveAll(path) }, nil // the results matter more than a leftover
}

func checkRoom(dir string, size int64) error {
	if err := host.CheckWritable(dir); err != nil {
		return fmt.Errorf("cannot write to %w: name another --dir", err)
	}
	fileSystem, err := host.FileSystemOf(dir)
	if err == nil && fileSystem.Free < size {
		return fmt.Errorf("%s has %s free, and this needs %s: name another --dir", dir, units.Size(fileSystem.Free), units.Size(size))
	}
	return nil
}

func sizeOf(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return nil // what cannot be read has no size
	})
	return size
}
