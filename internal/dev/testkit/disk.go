package testkit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// SmallDisk returns a directory on a file system of 4 MiB. It skips the test if it cannot mount one.
func SmallDisk(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", dir).CombinedOutput()
	if err != nil {
		Need(t, fmt.Errorf("it needs root, to mount a tmpfs: %w: %s", err, out))
	}
	t.Cleanup(func() { Check(t, exec.Command("umount", "--lazy", dir).Run()) })
	return dir
}

// FillDisk takes all the free space of a SmallDisk, and returns a function that gives it back.
func FillDisk(t testing.TB, disk string) (free func()) {
	t.Helper()
	path := filepath.Join(disk, "filler")
	err := os.WriteFile(path, make([]byte, 5<<20), 0o600)
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	return func() { Check(t, os.Remove(path)) }
}

// ForbidOpening makes each opening of a file in this process fail as one too many, until allow is called.
func ForbidOpening(t testing.TB) (allow func()) {
	t.Helper()
	var usual syscall.Rlimit
	Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}))
	allow = func() { Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }
	t.Cleanup(allow)
	return allow
}
