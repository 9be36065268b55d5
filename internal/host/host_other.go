//go:build !linux

package host

import "time"

// AvailableMemory cannot tell on this system.
func AvailableMemory() (bytes int64, known bool) { return 0, false }

// Nap sleeps for d.
func Nap(d time.Duration) { time.Sleep(d) }
