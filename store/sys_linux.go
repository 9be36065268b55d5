package store

import (
	"errors"
	"os"
	"slices"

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
		mem, err = unix.Mmap(-1, 0, size, prot, flags|unix.MAP_HUGETLB|unix.MAP_HUGE_2MB)
		if err == nil {
			populate(mem)
			return mem, true, nil
		}
	}

	mem, err = unix.Mmap(-1, 0, size, prot, flags)
	if err != nil {
		return nil, false, err
	}
	adviseHugePages(mem)
	populate(mem)
	return mem, false, nil
}

// pagingStep is how much memory one system call fills or frees. The call holds the lock of the
// process's address space, and the Go runtime stands still when it needs that lock to grow its heap.
const pagingStep = 8 << 20

// populate makes memory resident, as far as the kernel will.
func populate(mem []byte) {
	for step := range slices.Chunk(mem, pagingStep) {
		err := unix.Madvise(step, unix.MADV_POPULATE_WRITE)
		if !errors.Is(err, unix.EINVAL) {
			continue
		}
		for page := range slices.Chunk(step, os.Getpagesize()) { // Linux before 5.14 lacks that call
			page[0] = 0
		}
	}
}

// unmap frees a mapping. A file keeps what was written to it.
func unmap(mapping []byte) error {
	for step := range slices.Chunk(mapping, pagingStep) {
		_ = unix.Madvise(step, unix.MADV_DONTNEED) // Munmap frees what this does not
	}
	return unix.Munmap(mapping)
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

// adviseHugePages asks for huge pages, which save most of the page faults and address translation.
func adviseHugePages(mem []byte) { _ = unix.Madvise(mem, unix.MADV_HUGEPAGE) } // a hint
