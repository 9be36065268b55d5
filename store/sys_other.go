//go:build !linux

package store

import (
	"os"

	"golang.org/x/sys/unix"
)

func mapMemory(size int) (mem []byte, huge bool, err error) {
	mem, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	return mem, false, err
}

func reserve(f *os.File, size int64) (int64, error) { return size, writeZeros(f, size) }

func unmap(mapping []byte) error { return unix.Munmap(mapping) }

func adviseHugePages([]byte) {}
