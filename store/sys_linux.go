package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// mapMemory returns size bytes of zeroed memory, all of it resident, so that
// the first lap costs no page faults.
func mapMemory(size int) (mem []byte, huge bool, err error) {
	const (
		prot     = unix.PROT_READ | unix.PROT_WRITE
		flags    = unix.MAP_ANON | unix.MAP_PRIVATE
		hugePage = 2 << 20
	)
	if size >= hugePage {
		mem, err = unix.Mmap(-1, 0, size, prot, flags|unix.MAP_HUGETLB|unix.MAP_HUGE_2MB|unix.MAP_POPULATE)
		if err == nil {
			return mem, true, nil
		}
	}

	mem, err = unix.Mmap(-1, 0, size, prot, flags)
	if err != nil {
		return nil, false, err
	}
	// Both are hints, which an older kernel may not know.
	_ = unix.Madvise(mem, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(mem, unix.MADV_POPULATE_WRITE)
	return mem, false, nil
}

// reserve gives f at least size bytes of real disk space, and returns its length.
func reserve(f *os.File, size int64) (int64, error) {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &fs); err != nil {
		return size, err
	}
	block := int64(fs.Bsize) //nolint:unconvert // 32 bits on some architectures
	if uint32(fs.Type) == unix.HUGETLBFS_MAGIC {
		size = (size + block - 1) / block * block
	} else if fs.Blocks != 0 && uint64(size/block) > fs.Bavail {
		return size, unix.ENOSPC // without filling the disk to find out
	}
	err := unix.Fallocate(int(f.Fd()), 0, 0, size)
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = writeZeros(f, size)
	}
	return size, err
}
