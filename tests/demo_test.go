package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func (h host) demo(flags string, more ...string) report {
	h.Helper()
	return h.report("collector", slices.Concat([]string{"demo"}, strings.Fields(flags), more)...)
}

func TestTheBareDemoNeedsNoRootAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	cmd := host{T: t}.command("collector", "demo")
	cmd.Dir, cmd.Env = dir, []string{"TMPDIR=" + dir, "HOME=" + dir}
	if os.Geteuid() == 0 {
		for _, path := range []string{binDir, filepath.Dir(dir), dir} {
			check(t, os.Chmod(path, 0o777))
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	r := runToEnd(t, cmd)
	left, _ := os.ReadDir(dir)
	if r.code != 0 || r.stderr != "" || len(left) != 0 ||
		!strings.Contains(r.stdout, "closed  1,000,000") || !strings.Contains(r.stdout, "The first records") {
		t.Errorf("%+v; it left %v", r, left)
	}
}

func TestTheDemoShowsProgressOnATerminal(t *testing.T) {
	testkit.Need(t, testkit.Program("script"))
	cmd := exec.Command("script", "-qec", filepath.Join(binDir, "collector")+" demo --count 5000 --rate 10k", os.DevNull)
	if runtime.GOOS != "linux" {
		t.Skip("script takes other flags here")
	}
	cmd.Env = append(os.Environ(), "TERM=xterm")
	r := runToEnd(t, cmd)
	if r.code != 0 || strings.Count(r.stdout, "] collected ") < 2 {
		t.Errorf("%+v", r)
	}
}

func TestMissingIsExactlyWhatTheLinkSpoiled(t *testing.T) {
	want := [][2]uint64{{0, 2}, {700, 700}, {1500, 1600}, {2997, 2999}}
	for _, flags := range []string{
		"--link udp", "--link memory", "--roce v1", "--roce v2-ipv6", "--buffer disk", "--rate max", "--rate max --ring 8KiB",
	} {
		t.Run(flags, func(t *testing.T) {
			h, dir := host{T: t}, t.TempDir()
			b := h.demo("--count 3000 --drop 0,2,1500-1599,2998-2999 --corrupt 1,700,1600,2997 "+flags, "--store", dir)
			s := b.Streams[0]
			if len(b.Streams) != 1 || !s.Exact || !slices.Equal(s.Missing, want) || *s.BadICRC != 4 ||
				b.Sent != 3000 || b.Collected != 2892 || b.Lost != 108 ||
				b.Kernel != icrc.Kernel() || b.Switches[0] != (switchCounts{"demo", 3000, 3000, 0}) {
				t.Errorf("%+v", b)
			}
			records := h.query(dir)
			isInAGap := func(r record) bool {
				return slices.ContainsFunc(want, func(gap [2]uint64) bool { return r.Seq >= gap[0] && r.Seq <= gap[1] })
			}
			if len(records) != 2892 || slices.ContainsFunc(records, isInAGap) {
				t.Errorf("the history has %d records", len(records))
			}
		})
	}
}

func TestAGapLongerThanTheRingIsLostNotOverrun(t *testing.T) {
	for _, gap := range []uint64{8192, 8193, 30000} {
		b := host{T: t}.demo(fmt.Sprintf("--count 40000 --ring 1MiB --rate max --drop 100-%d", 99+gap))
		if !slices.Equal(b.Streams[0].Missing, [][2]uint64{{100, 99 + gap}}) || b.Overrun != 0 {
			t.Errorf("%+v", b)
		}
	}
}

func TestAShareOfFramesFollowsTheSeed(t *testing.T) {
	run := func(seed string) report { return host{T: t}.demo("--count 20000 --rate max --drop 1% --seed " + seed) }
	a, again := run("7"), run("7")
	other := run("8")
	missing := a.Streams[0].Missing
	if a.Lost < 140 || a.Lost > 260 || !slices.Equal(missing, again.Streams[0].Missing) || slices.Equal(missing, other.Streams[0].Missing) {
		t.Errorf("lost %d, %d and %d", a.Lost, again.Lost, other.Lost)
	}
}

func TestTheWireFileIsSoundRoCE(t *testing.T) {
	for form, size := range map[string]int{"v1": 214, "v2": 202, "v2-ipv6": 222} {
		h, wire := host{T: t}, filepath.Join(t.TempDir(), "wire.pcap")
		h.demo("--count 500 --roce "+form, "--wire", wire)
		decoded := testkit.Tshark(t, wire, fmt.Sprint("infiniband.bth.opcode == 42 and frame.len == ", size), "frame.number")
		v := h.verify(wire)
		if v["icrc_good"] != 500 || v["psn_missing"] != 0 || v["queue_pairs"] != 1 || len(decoded) != 500 {
			t.Errorf("%s: verify gives %v, and tshark decodes %d", form, v, len(decoded))
		}
	}
}

func TestMemoryIsTheRingAndLittleMore(t *testing.T) {
	cmd := host{T: t}.command("collector", "demo", "--json", "--rate", "max", "--count", "20M", "--drop", "1%", "--ring", "64MiB")
	b := decode[report](t, runToEnd(t, cmd).stdout)[0]
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peak <<= 10
	}
	if b.Collected+b.Lost != 20e6 || !b.Streams[0].Truncated || peak > 64<<20+100e6 {
		t.Errorf("collected %d and lost %d in %d MB", b.Collected, b.Lost, peak/1e6)
	}
}

// The collector, soft switch and controller run as the README shows them: three processes that need no privileges.
func TestServicesOnLoopback(t *testing.T) {
	h, dir := newHost(t), t.TempDir()
	collector, _ := h.serve("collector", "serve", "--store", dir)
	h.serve("softswitch", "--generate", "--rate", "20k", "--count", "5000")
	h.start("controller", "run", "--config", testkit.Root("examples", "loopback.yaml"))
	h.awaitCollected(5000)
	table := h.run("collector", "status").stdout
	if !strings.Contains(table, "open   5,000  5,000") {
		t.Error(table)
	}
	state := collector.Stop()
	if !state.Success() || len(h.query(dir)) != 5000 {
		t.Errorf("the collector ended with %v", state)
	}
}

// The bounds on recovery are counted in records, not in time: at 100k a second, 200,000 records take 2 s.
func TestRCRecovers(t *testing.T) {
	h := host{T: t}
	b := h.demo("--transport rc --rate 100k --count 200k --drop 20000,90000,150000")
	s := b.Streams[0]
	if len(b.Streams) != 1 || !s.Exact || b.Collected < 190_000 || len(s.Missing) != 3 || s.Missing[1][0] != 90_000 {
		t.Errorf("three lone drops: %+v", b)
	}
	b = h.demo("--transport rc --rate 100k --count 300k --drop 20000,20002-30000")
	last := b.Streams[len(b.Streams)-1]
	isInexact := func(s stream) bool { return !s.Exact }
	if b.Sent != 300_000 || b.Lost > 210_000 || last.Collected == 0 || slices.ContainsFunc(b.Streams, isInexact) {
		t.Errorf("a burst after a NAK: %+v", b)
	}
}
