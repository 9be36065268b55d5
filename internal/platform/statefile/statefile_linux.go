package statefile

import (
	"os"

	"golang.org/x/sys/unix"
)

// reserve gives a file disk space beyond its end, if there is any to be had.
func reserve(f *os.File) { _ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, Reserved) }

func swap(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}
