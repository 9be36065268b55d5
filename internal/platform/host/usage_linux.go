package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func clock(id int32) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(id, &t) // a process that has gone reads 0
	return time.Duration(t.Nano())
}

// ThreadCPU returns the CPU time of the calling thread.
func ThreadCPU() time.Duration { return clock(unix.CLOCK_THREAD_CPUTIME_ID) }

// ProcessCPU returns the CPU time of all the threads of a process.
func ProcessCPU(pid int) time.Duration {
	const schedulerClock = 2
	return clock(^int32(pid)<<3 | schedulerClock)
}

// column returns a number from the first line of a file.
func column(path string, index int) (int64, bool) {
	text, _ := os.ReadFile(path)
	line, _, _ := strings.Cut(string(text), "\n")
	words := strings.Fields(line)
	if index < len(words) {
		n, err := strconv.ParseInt(words[index], 10, 64)
		return n, err == nil
	}
	return 0, false
}

// SoftIRQ returns the time that all CPUs have spent on soft interrupts, which the kernel samples.
func SoftIRQ() time.Duration {
	ticks, _ := column("/proc/stat", 7)
	return time.Duration(ticks) * 10 * time.Millisecond
}

// DiskWritten returns the bytes written so far to the block device that path lies on.
func DiskWritten(path string) (bytes int64, known bool) {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0, false
	}
	sectors, known := column(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)), 6)
	return sectors * 512, known
}

// BytesRead returns what this process has read from files so far.
func BytesRead() int64 {
	n, _ := field("/proc/self/io", "rchar:")
	return n
}

// Resident returns the memory that a process has now.
func Resident(pid int) int64 {
	n, _ := field(fmt.Sprintf("/proc/%d/status", pid), "VmRSS:")
	return n << 10
}

// Model returns the name of the CPU.
func Model() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		if strings.TrimSpace(name) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return "an unnamed CPU"
}

// ChildrenCPU returns the CPU time of the programs that this process has waited for.
func ChildrenCPU() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // never fails
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
