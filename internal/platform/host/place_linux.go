package host

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// allowed is what the process could use before any of its threads was pinned.
var allowed = func() (set unix.CPUSet) {
	_ = unix.SchedGetaffinity(0, &set) // fails only past 1,024 CPUs, and then none can be chosen
	return set
}()

func mayUse(cpu int) bool { return allowed.IsSet(cpu) }

// Pin ties the calling goroutine to the turn-th CPU, for the rest of its life.
func (c CPUs) Pin(turn int) {
	if len(c) > 0 {
		runtime.LockOSThread()
		var set unix.CPUSet
		set.Set(c[turn%len(c)])
		_ = unix.SchedSetaffinity(0, &set) // ParseCPUs has checked it
	}
}

// GiveWay gives this process the lowest priority, so that it runs only when others leave a CPU idle.
func GiveWay() {
	const lowest = 19
	// Each thread has its own priority, and a new one takes that of its maker.
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.Setpriority(unix.PRIO_PROCESS, id, lowest) // it fails only for a thread that has ended
	}
}

// CheckNode reports whether this host has a NUMA node.
func CheckNode(node int) error {
	_, err := os.Stat(fmt.Sprint("/sys/devices/system/node/node", node))
	if err != nil {
		return fmt.Errorf("this host has no NUMA node %d: use one that `lscpu` lists", node)
	}
	return nil
}

// OnNode runs job so that the pages that it touches first lie on a node, if that has room.
func OnNode(node int, job func()) {
	const preferred, wordBits = 1, 64 // MPOL_PREFERRED
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good: the policy ends with the thread
		mask := make([]uint64, node/wordBits+1)
		mask[node/wordBits] = 1 << (node % wordBits)
		// A kernel without NUMA refuses, and has one node anyway.
		_, _, _ = unix.Syscall(unix.SYS_SET_MEMPOLICY, preferred, uintptr(unsafe.Pointer(&mask[0])), uintptr(len(mask)*wordBits+1))
		job()
	}()
	<-done
}
