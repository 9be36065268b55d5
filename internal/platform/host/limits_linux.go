package host

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func hasCapability(capability uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective>>(capability%32)&1 != 0
}

// MayAdministerNetwork reports whether this process has CAP_NET_ADMIN.
func MayAdministerNetwork() bool { return hasCapability(unix.CAP_NET_ADMIN) }

// LockLimit raises the locked-memory limit as far as it may go, and returns it.
func LockLimit() (bytes int64, limited bool) {
	var limit unix.Rlimit
	if hasCapability(unix.CAP_IPC_LOCK) || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return 0, false
	}
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}) == nil {
		limit.Cur = limit.Max
	}
	return int64(limit.Cur), limit.Cur != unix.RLIM_INFINITY
}

// FreeHugePages returns the bytes in reserved huge pages that nothing uses.
func FreeHugePages() int64 {
	free, _ := field("/proc/meminfo", "HugePages_Free:")
	size, _ := field("/proc/meminfo", "Hugepagesize:")
	return free * size << 10
}

// FileSystemOf looks at a file or directory.
func FileSystemOf(path string) (FileSystem, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return FileSystem{}, fmt.Errorf("%s: %w", path, err)
	}
	free := int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // 32 bits on some architectures
	fs := FileSystem{Name: "a disk's file system", Free: free}
	var file unix.Statx_t
	switch {
	case uint32(stat.Type) == unix.TMPFS_MAGIC:
		fs.Name = "tmpfs"
		fs.Pinnable = true
	case uint32(stat.Type) == unix.HUGETLBFS_MAGIC:
		fs.Name = "hugetlbfs"
		fs.Pinnable = true
		fs.Free = FreeHugePages()
	case unix.Statx(unix.AT_FDCWD, path, 0, 0, &file) == nil && file.Attributes&unix.STATX_ATTR_DAX != 0:
		fs.Name = "DAX"
		fs.Pinnable = true
	}
	return fs, nil
}
