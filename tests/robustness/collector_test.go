package robustness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/tests/robustness/judge"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// collector is one collector through all its restarts, with a small disk of its own.
type collector struct {
	*site
	name  string
	ip    string
	port  int
	flags []string
	// advertised is the address in the controller's config.
	address, advertised, metrics string
	disk, export                 string

	process *lab.Process
	runs    []*lab.Process
	service api.CollectorServiceClient

	// erased means that the test or a cap may have removed what was stored.
	erased      bool
	statuses    []judge.Status
	liveAnswers []liveAnswer
}

type liveAnswer struct {
	during   judge.Range
	coverage judge.Coverage
}

func newCollector(s *site, n int) *collector {
	c := &collector{
		site:    s,
		name:    fmt.Sprint("c", n),
		ip:      fmt.Sprint("192.0.2.", 100+n),
		port:    2 + n,
		address: fmt.Sprint("127.0.0.1:", 7470+n),
		metrics: fmt.Sprint("127.0.0.1:", 7480+n),
		disk:    s.TempDir(),
		export:  s.TempDir(),
	}
	c.advertised = c.address
	c.service = api.NewCollectorServiceClient(s.dial(c.address))
	c.changeAddress("add")
	check(s.T, exec.Command("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", c.disk).Run())
	s.Cleanup(func() {
		if s.Failed() { // -artifacts keeps these
			_ = os.CopyFS(filepath.Join(s.ArtifactDir(), c.name), os.DirFS(c.store()))
			_ = os.CopyFS(filepath.Join(s.ArtifactDir(), c.name+"-export"), os.DirFS(c.export))
		}
		check(s.T, exec.Command("umount", c.disk).Run())
	})
	return c
}

func (c *collector) link() string  { return fmt.Sprint("end", c.port) }
func (c *collector) store() string { return filepath.Join(c.disk, "history") }

func (c *collector) changeAddress(verb string) {
	check(c.T, c.ns.IP(fmt.Sprintf("address %s %s/24 dev %s", verb, c.ip, c.link())))
}

// plugInto puts the collector behind another port of the switch. It must not be running.
func (c *collector) plugInto(port int) {
	c.changeAddress("delete")
	c.port = port
	c.changeAddress("add")
}

func (c *collector) has(flag string) bool { return slices.Contains(c.flags, flag) }

// start uses the udp engine, whose frames pass through the firewall.
func (c *collector) start() {
	c.Helper()
	args := []string{
		"serve", "--listen", c.address, "--metrics-listen", c.metrics, "--ring", "4MiB",
		"--engine", "udp", "--interface", c.link(), "--address", c.ip,
	}
	c.process = c.site.start("collector", append(args, c.flags...)...)
	c.runs = append(c.runs, c.process)
	c.erased = c.erased || c.has("--store-max-size") || c.has("--store-max-age")
	c.await(c.process, "msg=serving")
}

func (c *collector) running() bool {
	if c.process == nil {
		return false
	}
	select {
	case <-c.process.Exited():
		return false
	default:
		return true
	}
}

// log returns what all its runs have printed.
func (c *collector) log() (text string) {
	for _, p := range c.runs {
		text += p.Output()
	}
	return text
}

// status asks as a user does, and keeps the answer for the judge.
func (c *collector) status() (s judge.Status) {
	c.Helper()
	stdout, _ := c.run("collector", "status", "--collector", c.address, "--json")
	check(c.T, json.Unmarshal(stdout, &s))
	c.statuses = append(c.statuses, s)
	return s
}

// askLive asks a question beside the writer, and keeps the coverage for the judge.
func (c *collector) askLive() {
	c.Helper()
	from := time.Now()
	coverage := c.ask("flows", "--store", c.store(), "--top", "1")
	c.liveAnswers = append(c.liveAnswers, liveAnswer{judge.Range{From: from, To: time.Now()}, coverage})
}

// awaitStatus waits until the collector's status passes a test. The status steers the test, and is no evidence.
func (c *collector) awaitStatus(test func(*api.GetStatusResponse) error) {
	c.Helper()
	testkit.Eventually(c.T, func() error {
		ctx, cancel := context.WithTimeout(c.Context(), 2*time.Second)
		defer cancel()
		status, err := c.service.GetStatus(ctx, new(api.GetStatusRequest))
		if err == nil {
			err = test(status)
		}
		if err != nil {
			return fmt.Errorf("%s: %w; its status is %v", c.name, err, status)
		}
		return nil
	})
}

func openStreams(status *api.GetStatusResponse) []*api.Stream {
	isClosed := func(s *api.Stream) bool { return s.GetState() == api.StreamState_STREAM_STATE_CLOSED }
	return slices.DeleteFunc(slices.Clone(status.GetStreams()), isClosed)
}

// awaitRecords sends packets until the collector has an open stream for each lane, under the switch's present name, and each gets records.
func (c *collector) awaitRecords() {
	c.Helper()
	lanes := c.layout.lanes
	if c == c.layout.standby {
		lanes = 1
	}
	first := map[uint32]uint64{}
	c.awaitStatus(func(status *api.GetStatusResponse) error {
		c.offer(flows)
		open := openStreams(status)
		if c.reconfigured { // the judge decides which may be left open
			open = slices.DeleteFunc(open, func(s *api.Stream) bool { return s.GetSource().GetSwitch() != c.layout.name })
		}
		if len(open) != lanes {
			return fmt.Errorf("want %d open streams", lanes)
		}
		var lacks error
		for _, s := range open {
			epoch := s.GetTarget().GetEpoch()
			collected := s.GetLedger().GetCollected()
			if _, seen := first[epoch]; !seen {
				first[epoch] = collected
			}
			if collected == first[epoch] || s.GetSource().GetSwitch() != c.layout.name {
				lacks = fmt.Errorf("no records of %s come", c.layout.name)
			}
		}
		return lacks
	})
}

// awaitClosed waits until the collector lists at least so many closed streams.
func (c *collector) awaitClosed(count int) {
	c.Helper()
	c.awaitStatus(func(status *api.GetStatusResponse) error {
		if len(status.GetStreams())-len(openStreams(status)) < count {
			return fmt.Errorf("want %d closed streams", count)
		}
		return nil
	})
}

// awaitFailing waits until the collector says that its history fails, or that it does not.
func (c *collector) awaitFailing(want bool) {
	c.Helper()
	c.awaitStatus(func(status *api.GetStatusResponse) error {
		failing := status.GetHistoryError() != ""
		if failing != want {
			return fmt.Errorf("the history's failing is %v", failing)
		}
		return nil
	})
}

// awaitStored waits until the history accounts for every frame that has gone to the collector.
func (c *collector) awaitStored() {
	c.Helper()
	testkit.Eventually(c.T, func() error {
		coverage := c.ask("flows", "--store", c.store(), "--top", "1")
		if coverage.Records+coverage.Missing() < c.frames(c.name) {
			return fmt.Errorf("%d records were sent, and the history has %+v", c.frames(c.name), coverage)
		}
		return nil
	})
}

func (c *collector) awaitMetric(sample string, value uint64) {
	c.Helper()
	testkit.Eventually(c.T, func() error {
		_, page := c.get(c.metrics + "/metrics")
		if !strings.Contains(page, fmt.Sprintf("\n%s %d\n", sample, value)) {
			return fmt.Errorf("%s is not %d", sample, value)
		}
		return nil
	})
}

func (c *collector) segments() []string {
	paths, _ := filepath.Glob(filepath.Join(c.store(), "*.rts"))
	return paths
}

// The faults. Each returns the function that ends it.

func freeze(p *lab.Process) (thaw func()) {
	p.Signal(syscall.SIGSTOP)
	return func() { p.Signal(syscall.SIGCONT) }
}

func (c *collector) cutFrames() (mend func()) { return c.cut("iifname " + c.link()) }

func (c *collector) fillDisk() (mend func()) {
	c.Helper()
	ballast, err := os.Create(filepath.Join(c.disk, "ballast"))
	check(c.T, err)
	for err == nil {
		_, err = ballast.Write(make([]byte, 1<<20))
	}
	if !errors.Is(err, syscall.ENOSPC) {
		c.Fatal(err)
	}
	check(c.T, ballast.Close())
	return func() { check(c.T, os.Remove(ballast.Name())) }
}

// failCalls makes some system calls of the collector fail with EIO.
func (c *collector) failCalls(calls string) (mend func()) {
	c.Helper()
	return c.trace("-e", "trace="+calls, "-e", "inject="+calls+":error=EIO")
}

// failSomeOpens makes about every third try to open a file fail, as if too many were open.
func (c *collector) failSomeOpens(path string) (mend func()) {
	c.Helper()
	return c.trace("-P", path, "-e", "trace=openat", "-e", "inject=openat:error=EMFILE:when=3+3")
}

func (c *collector) trace(args ...string) (detach func()) {
	c.Helper()
	args = append(args, "-f", "-o", os.DevNull, "-p", strconv.Itoa(c.process.Pid()))
	tracer, err := lab.Start(exec.Command("strace", args...))
	check(c.T, err)
	c.Cleanup(tracer.Kill)
	c.await(tracer, "attached")
	return func() { tracer.Stop() }
}

// exhaustFiles lets the collector open only so many more files or connections.
func (c *collector) exhaustFiles(spare int) (mend func()) {
	c.Helper()
	pid := strconv.Itoa(c.process.Pid())
	open, err := os.ReadDir("/proc/" + pid + "/fd")
	check(c.T, err)
	check(c.T, exec.Command("prlimit", "--pid", pid, fmt.Sprintf("--nofile=%d:", len(open)+spare)).Run())
	limited := c.process
	return func() {
		if c.process == limited && c.running() {
			check(c.T, exec.Command("prlimit", "--pid", pid, "--nofile=1024:").Run())
		}
	}
}

// erase deletes a file or directory under the live collector.
func (c *collector) erase(path string) {
	c.erased = true
	_ = os.RemoveAll(path) // the collector may be making files in it again
}
