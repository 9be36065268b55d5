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

// FileSystemOf cannot tell here.
func FileSystemOf(string) (FileSystem, error) { return FileSystem{}, errors.ErrUnsupported }

func mayUse(int) bool { return false }

// Pin does nothing here.
func (CPUs) Pin(int) {}

// GiveWay does nothing here.
func GiveWay() {}

// CheckNode knows of no node here.
func CheckNode(int) error { return errors.New("NUMA nodes need Linux: use auto") }

// OnNode only runs job here.
func OnNode(_ int, job func()) { job() }

var started = time.Now()

// ThreadCPU takes the thread to have been running all the time.
func ThreadCPU() time.Duration { return time.Since(started) }

// ProcessCPU cannot tell here.
func ProcessCPU(int) time.Duration { return 0 }

// ChildrenCPU cannot tell here.
func ChildrenCPU() time.Duration { return 0 }

// SoftIRQ cannot tell here.
func SoftIRQ() time.Duration { return 0 }

// DiskWritten cannot tell here.
func DiskWritten(string) (bytes int64, known bool) { return 0, false }

// BytesRead cannot tell here.
func BytesRead() int64 { return 0 }

// Resident cannot tell here.
func Resident(int) int64 { return 0 }

// Model cannot tell here.
func Model() string { return "an unnamed CPU" }
