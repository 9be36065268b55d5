// Package bench measures ringtap beside its peers. Every comparison is made
// within one run, because machines differ, and so do two minutes on one machine.
// What was timed is checked afterwards, so that work left undone gives an error, not a figure.
package bench

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/roce"
)

// Machine describes where a benchmark runs.
func Machine() string {
	var system unix.Utsname
	_ = unix.Uname(&system) // never fails
	release, _, _ := strings.Cut(unix.ByteSliceToString(system.Release[:]), "-")
	return fmt.Sprintf("%s, %d cores, %s %s, %s, CRC kernel %s",
		host.Model(), runtime.NumCPU(), runtime.GOOS, release, runtime.Version(), icrc.Kernel())
}

// timed runs job on count records, with the CPU time of this process and of the programs that it ran.
func timed(name string, count uint64, job func() error) (Result, error) {
	cpuBefore := host.ProcessCPU(os.Getpid()) + host.ChildrenCPU()
	start := time.Now()
	err := job()
	elapsed := time.Since(start)
	cpu := host.ProcessCPU(os.Getpid()) + host.ChildrenCPU() - cpuBefore
	return Result{Name: name, Mpps: new(float64(count) / elapsed.Seconds() / 1e6), CPU: new(float64(cpu) / float64(count))}, err
}

// rigOptions describes a switch that sends UC over IPv4, as in every benchmark.
func rigOptions(link demo.Link, ringSize int64) demo.RigOptions {
	return demo.RigOptions{
		Name: "bench", Link: link, Form: roce.V2IPv4, Transport: roce.UC,
		Collector: collector.Config{RingSize: ringSize},
	}
}
