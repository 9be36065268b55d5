// Package tests runs the built programs as users do, with each other and with
// programs that we did not write.
package tests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

var (
	// binDir has the programs.
	binDir string
	check  = testkit.Check
)

func TestMain(m *testing.M) {
	os.Exit(testkit.RunWithPrograms(m, &binDir, "./cmd/...", "./bench", "./internal/dev/lab/remote"))
}

// host is where programs run: in the network namespace ns, or on this machine's loopback if ns is nil.
type host struct {
	*testing.T
	ns     *lab.Namespace
	inside *lab.Guest // if set, programs run there
}

func newHost(t *testing.T) host {
	t.Helper()
	testkit.Need(t, lab.CheckNamespaces())
	ns, err := lab.NewNamespace()
	check(t, err)
	t.Cleanup(func() { check(t, ns.Close()) })
	return host{T: t, ns: ns}
}

func (h host) command(program string, args ...string) *exec.Cmd {
	if h.inside != nil {
		return h.inside.Command(program, args...)
	}
	return h.ns.Command(filepath.Join(binDir, program), args...)
}

type result struct {
	stdout, stderr string
	code           int
}

func runToEnd(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	check(t, cmd.Start())
	timeout := time.AfterFunc(3*time.Minute, func() { _ = cmd.Process.Kill() })
	defer timeout.Stop()
	_ = cmd.Wait()
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (h host) try(program string, args ...string) result {
	h.Helper()
	return runToEnd(h.T, h.command(program, args...))
}

// run runs a program that must succeed.
func (h host) run(program string, args ...string) result {
	h.Helper()
	r := h.try(program, args...)
	if r.code != 0 {
		h.Fatalf("%s %s: exit %d\n%s%s", program, strings.Join(args, " "), r.code, r.stdout, r.stderr)
	}
	return r
}

// start starts a program that runs until the test ends.
func (h host) start(program string, args ...string) *lab.Process {
	h.Helper()
	return h.launch(program, h.command(program, args...))
}

func (h host) launch(program string, cmd *exec.Cmd) *lab.Process {
	h.Helper()
	p, err := lab.Start(cmd)
	check(h.T, err)
	h.Cleanup(func() {
		p.Stop()
		if h.Failed() {
			h.Logf("%s printed:\n%s", program, p.Output())
		}
	})
	return p
}

// serve starts a service, and returns the address that it listens on.
func (h host) serve(program string, args ...string) (*lab.Process, string) {
	h.Helper()
	p := h.start(program, args...)
	return p, h.await(p, `msg=serving listen=(\S+)\s`)[1]
}

func (h host) await(p *lab.Process, pattern string) []string {
	h.Helper()
	match, err := p.Await(pattern, time.Minute)
	check(h.T, err)
	return match
}

// The JSON fields that users' programs rely on. They are declared again here, so that a change to the output fails a test.
type (
	report struct {
		Streams                        []stream
		Switches                       []switchCounts
		Sent, Collected, Lost, Overrun uint64
		RatePPS                        float64 `json:"rate_pps"`
		Kernel                         string  `json:"icrc_kernel"`
	}
	stream struct {
		Switch, State, Epoch, Buffer, Probe               string
		Exact                                             bool
		Sent, Collected, Lost, Overrun, Pending, Unstored uint64
		BadICRC                                           *uint64 `json:"bad_icrc"`
		Duplicate, Reordered, Refused                     *uint64
		Missing                                           [][2]uint64
		Truncated                                         bool `json:"missing_truncated"`
	}
	switchCounts struct {
		Name            string
		Matched, Cloned uint64
		Dropped         uint64 `json:"switch_dropped"`
	}
	record struct {
		Seq              uint64
		Time             time.Time
		Switch, Src, Dst string
		Proto            int
		Sport, Dport     *uint64
		TCPSeq           *uint64 `json:"tcp_seq"`
		TCPAck           *uint64 `json:"tcp_ack"`
		TCPFlags         *uint64 `json:"tcp_flags"`
		FrameLen         int     `json:"frame_len"`
		VLAN             *uint64
		InPort           int     `json:"in_port"`
		OutPort          *uint64 `json:"out_port"`
		TTL, DSCP, ECN   uint64
		IPID             *uint64 `json:"ip_id"`
		ICMPType         *uint64 `json:"icmp_type"`
		ICMPCode         *uint64 `json:"icmp_code"`
	}
)

func decode[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var v T
		err := decoder.Decode(&v)
		if errors.Is(err, io.EOF) {
			return values
		}
		if err != nil {
			t.Fatalf("%v in %.300s", err, text)
		}
		values = append(values, v)
	}
}

// report runs a command with --json, and checks that every ledger adds up.
func (h host) report(program string, args ...string) report {
	h.Helper()
	all := decode[report](h.T, h.run(program, append(args, "--json")...).stdout)
	if len(all) != 1 {
		h.Fatalf("got %d JSON objects", len(all))
	}
	for _, s := range all[0].Streams {
		if s.Sent != s.Collected+s.Lost+s.Overrun+s.Pending || s.State == "closed" && s.Pending != 0 {
			h.Fatalf("the ledger does not close: %+v", s)
		}
	}
	return all[0]
}

// awaitCollected waits until a collector's streams have collected n records between them.
func (h host) awaitCollected(n uint64, statusFlags ...string) (b report) {
	h.Helper()
	testkit.Eventually(h.T, func() error {
		b = h.report("collector", append([]string{"status"}, statusFlags...)...)
		got := b.collected()
		if got < n {
			return fmt.Errorf("collected %d of %d: %+v", got, n, b)
		}
		return nil
	})
	return b
}

func (b report) collected() (n uint64) {
	for _, s := range b.Streams {
		n += s.Collected
	}
	return n
}

func (h host) query(dir string, args ...string) []record {
	h.Helper()
	return decode[record](h.T, h.run("collector", append([]string{"query", "--store", dir, "--format", "jsonl"}, args...)...).stdout)
}
