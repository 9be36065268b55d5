package tests

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

type flow struct {
	Switch, Src, Dst                        string
	Proto, Sport, Dport                     int
	Packets, Bytes, Retransmissions, Resets uint64
	IPBytes                                 uint64 `json:"ip_bytes"`
	ZeroWindows                             uint64 `json:"zero_windows"`
	Duration                                int64  `json:"duration_ns"`
	Handshake                               int64  `json:"handshake_rtt_ns"`
}

func (h host) flows(dir string, args ...string) []flow {
	h.Helper()
	return decode[flow](h.T, h.run("collector", append([]string{"flows", "--store", dir, "--format", "jsonl"}, args...)...).stdout)
}

// stored returns a history of a capture.
func (h host) stored(path string, flags ...string) string {
	h.Helper()
	dir := h.TempDir()
	h.run("collector", append([]string{"demo", "--rate", "max", "--pcap", path, "--store", dir}, flags...)...)
	return dir
}

var newYear = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func every(step time.Duration) func(int) time.Time {
	return func(i int) time.Time { return newYear.Add(time.Duration(i) * step) }
}

const fin, syn, rst, ack = 0x01, 0x02, 0x04, 0x10

func segment(port uint16, seq uint32, flags byte, payload int) []byte {
	return testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, testkit.TCP(port, 443, seq, 1, flags, nil, payload)), 0x0800)
}

// troubledConnection wraps its sequence numbers, retransmits four times, and then has its ports used again.
func troubledConnection(port uint16) [][]byte {
	const isn = 1<<32 - 150
	closed := segment(port, 151, ack, 0)
	closed[48], closed[49] = 0, 0
	return [][]byte{
		segment(port, isn, syn, 0), segment(port, isn, syn, 0), segment(port, isn+1, ack, 0),
		segment(port, isn+1, ack, 100), segment(port, isn+101, ack, 100), segment(port, 51, ack, 100),
		segment(port, isn+101, ack, 100), segment(port, 51, ack, 100),
		segment(port, 150, ack, 1), segment(port, 150, ack, 0), closed, // keep-alives, and a zero window
		segment(port, 151, fin|ack, 0), segment(port, 151, fin|ack, 0), segment(port, 9, rst, 10),
		segment(port, 5, syn, 0), segment(port, 6, ack, 100),
	}
}

func TestFlowsHoldAcrossTheSequenceWrap(t *testing.T) {
	h, frames := host{T: t}, troubledConnection(40000)
	size := uint64(len(slices.Concat(frames...)))
	want := flow{"demo", "203.0.113.1", "198.51.100.2", 6, 40000, 443, 16, size, 4, 1, size - 16*14, 1, 15e6, 1e6}
	if got := h.flows(h.stored(writeFrames(t, frames, every(time.Millisecond)))); !slices.Equal(got, []flow{want}) {
		t.Errorf("%+v", got)
	}
}

func TestRetransmissionsMatchTshark(t *testing.T) {
	dir := filepath.Dir(testkit.PublicCaptures(t)[0])
	for _, name := range []string{"reassembly.pcap", "retransmit-fast009.pcap"} {
		h, path, counts := host{T: t}, filepath.Join(dir, name), map[string]int{}
		for _, p := range testkit.Tshark(t, path, "tcp.analysis.retransmission or tcp.analysis.out_of_order", "tcp.srcport", "tcp.dstport") {
			counts[p["tcp.srcport"]+" "+p["tcp.dstport"]]++
		}
		for _, f := range h.flows(h.stored(path)) {
			if want := counts[fmt.Sprint(f.Sport, f.Dport)]; int(f.Retransmissions) != want || len(counts) == 0 {
				t.Errorf("%s: tshark counts %d in %+v", name, want, f)
			}
		}
	}
}

func TestFlowsAreTheSamePastTheMemoryCap(t *testing.T) {
	var frames [][]byte
	for i := range 60_000 {
		frames = append(frames, segment(uint16(i%20_000), 1, ack, 1+i%977))
	}
	h := host{T: t}
	dir := h.stored(writeFrames(t, frames, every(time.Microsecond)))
	byPort := func(a, b flow) int { return a.Sport - b.Sport }
	all, capped := h.flows(dir), h.flows(dir, "--max-memory", "1MiB")
	if slices.SortFunc(capped, byPort); len(all) != 20_000 || !slices.Equal(all, capped) {
		t.Errorf("%d flows, and %d with the cap", len(all), len(capped))
	}
	top := h.run("collector", "flows", "--store", dir, "--format", "jsonl", "--top", "5", "--by", "bytes", "--max-memory", "1MiB")
	if slices.SortStableFunc(all, func(a, b flow) int { return int(b.Bytes) - int(a.Bytes) }); !slices.Equal(decode[flow](t, top.stdout), all[:5]) || !strings.Contains(top.stderr, "passes") {
		t.Errorf("%+v", top)
	}
}

func TestFiltersMatchTcpdump(t *testing.T) {
	testkit.Need(t, testkit.Program("tcpdump"))
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(n int) byte { return byte(1 + random.IntN(n)) }
	var frames [][]byte
	for range 400 {
		sport, dport, proto := 78+uint16(pick(4)), 441+uint16(pick(3)), []byte{6, 6, 17, 1}[random.IntN(4)]
		transport := testkit.UDP(sport, dport, random.IntN(200))
		if proto == 6 {
			transport = testkit.TCP(sport, dport, 1, 1, pick(31), nil, random.IntN(200))
		}
		frames = append(frames, testkit.Ethernet(testkit.IPv4(pick(4), pick(4), proto, random.IntN(2), transport), 0x0800), testkit.Ethernet(testkit.IPv6(pick(3), pick(3), proto, transport), 0x86dd))
	}
	words := strings.Split("tcp;udp;icmp;ip;ip6;ip proto 17;host 203.0.113.1;src host 2001:db8:1::2;dst host 198.51.100.3;net 198.51.100.2/31;src net 2001:db8:1::/126;"+
		"port 80;tcp dst port 443;udp src port 81;portrange 80-442;dst portrange 443-444;src port 79 or 82;greater 150;less 100;len == 90;ip[0] & 0xf > 5;"+
		"tcp[tcpflags] & (tcp-syn|tcp-fin) != 0 and ip;tcp[13] == 18 and ip", ";")
	var expression func(depth int) string
	expression = func(depth int) string {
		if depth == 0 {
			return []string{"(", "(", "not ("}[random.IntN(3)] + words[random.IntN(len(words))] + ")"
		}
		return expression(depth-1) + []string{" and ", " or ", " || "}[random.IntN(3)] + "(" + expression(random.IntN(depth)) + ")"
	}
	h, path, filters := host{T: t}, writeFrames(t, frames, everySecond), slices.Clone(words)
	for range 40 {
		filters = append(filters, expression(2))
	}
	dir := h.stored(path)
	for _, filter := range filters {
		var got, want []string
		output, err := exec.Command("tcpdump", "-Z", "root", "-O", "-n", "-q", "-tt", "-r", path, filter).Output()
		check(t, err)
		for line := range strings.Lines(string(output)) {
			want = append(want, strings.Split(line, ".")[0])
		}
		for _, r := range h.query(dir, filter) {
			got = append(got, fmt.Sprint(r.Seq))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: %d records, and tcpdump has %d", filter, len(got), len(want))
		}
	}
}

func TestEveryAnswerStatesTheLossInItsRange(t *testing.T) {
	h := host{T: t}
	dir := h.stored(writeFrames(t, segments(0, 100), every(time.Second)), "--drop", "10-14,70")
	for _, command := range []string{"query", "flows", "bursts", "smc", "export --out " + t.TempDir() + "/a --force"} {
		for times, says := range map[string]string{
			"": "6 of 100 records are missing", "--until 2026-01-01T00:00:50Z": "5 of 50 records", "--since 2026-01-01T01:00:20+01:00 --until 2026-01-01T00:01:00Z": "loss: none",
			"--since 2026-01-01T00:00:12Z": "up to 6", "--since 2030-01-01T00:00:00Z": "covers 2026-01-01T00:00:00Z to 2026-01-01T00:01:39Z", "--switch other": `from "demo"`,
		} {
			if note := h.run("collector", strings.Fields(command+" --store "+dir+" "+times)...).stderr; !strings.Contains(note, says) {
				t.Errorf("%s %s says: %s", command, times, note)
			}
		}
	}
	h.refuses([]string{"collector", "query", "--store", dir, "tcp", "and", "prot", "443"}, ":   tcp and prot 443\n", ":           ^^^^\n")
}

func TestBurstsNameTheirFlows(t *testing.T) {
	var frames [][]byte
	var times []time.Time
	for i := range 1000 {
		frames, times = append(frames, segment(1, 1, ack, 46)), append(times, every(10*time.Microsecond)(i))
		for j := 0; i == 700 && j < 9; j++ {
			frames, times = append(frames, segment(uint16(2+j/6), 1, ack, 946)), append(times, times[i].Add(time.Duration(j)*500))
		}
	}
	h := host{T: t}
	dir := h.stored(writeFrames(t, frames, func(i int) time.Time { return times[i] }), "--drop", "703")
	type burst struct {
		Start                   time.Time
		OutPort                 int `json:"out_port"`
		Packets, Bytes, Missing int
		Flows                   []flow
	}
	got := decode[burst](t, h.run("collector", "bursts", "--store", dir, "--interval", "5us", "--top", "2", "--format", "jsonl").stdout)
	if b := got[0]; len(got) != 2 || !b.Start.Equal(times[700]) || b.OutPort != 2 || b.Packets != 9 || b.Bytes != 8100 || b.Missing != 1 ||
		len(b.Flows) != 3 || b.Flows[0].Sport != 2 || b.Flows[0].Bytes != 5000 || got[1].Bytes != 100 {
		t.Errorf("%+v", got)
	}
}

func TestASlowTailLosesOnlyItsOwnRecords(t *testing.T) {
	const count = 200_000
	h := newHost(t)
	dir := t.TempDir()
	collector, _ := h.serve("collector", "serve", "--store", dir)
	h.serve("softswitch", "--generate", "--rate", "50k", "--count", fmt.Sprint(count))
	quick, slow := h.start("collector", "tail", "--format", "jsonl", "udp and dst port 53"), h.start("collector", "tail", "--format", "csv")
	h.await(quick, "following")
	h.await(slow, "following")
	slow.Signal(syscall.SIGSTOP)
	h.start("controller", "run", "--config", testkit.Root("examples", "loopback.yaml"))
	h.awaitCollected(count)
	slow.Signal(syscall.SIGCONT)
	var printed, skipped int
	h.await(slow, "too slow")
	time.Sleep(500 * time.Millisecond)
	slow.Stop()
	quick.Stop()
	collector.Stop()
	figures := h.await(slow, `([\d,]+) records; telemetry loss: none; this tail was too slow for ([\d,]+)\n`)
	if _, err := fmt.Sscan(strings.ReplaceAll(figures[1]+" "+figures[2], ",", ""), &printed, &skipped); err != nil || printed+skipped != count {
		t.Error(figures[0])
	}
	if got, want := strings.Count(quick.Output(), `{"seq"`), len(h.query(dir, "udp and dst port 53")); got != want || want == 0 {
		t.Errorf("the quick tail has %d of %d records", got, want)
	}
}
