//go:build !linux

package host

import (
	"errors"
	"time"
)

// AvailableMemory cannot tell on this system.
func AvailableMemory() (bytes int64, known bool) { return 0, false }

// Nap sleeps for d.
func Nap(d time.Duration) { time.Sleep(d) }

// MayAdministerNetwork is false here.
func MayAdministerNetwork() bool { return false }

// LockLimit knows of no limit here.
func LockLimit() (bytes int64, limited bool) { return 0, false }

// FreeHugePages knows of none here.
func FreeHugePages() int64 { return 0 }

// FileSystemOf cannot tell here.
func FileSystemOf(string) (FileSystem, error) { return FileSystem{}, errors.ErrUnsupported }

// SendsPause cannot tell here.
func SendsPause(string) bool { return false }
