package tests

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/output/anonymize"
)

const anonymizingKey = "thirty-two_bytes_that_are_a_key."

// capturedByNfcapd has `flows` send to nfcapd, and returns the folder that nfcapd wrote.
func (h host) capturedByNfcapd(flowsFlags ...string) string {
	h.Helper()
	received := h.TempDir()
	nfcapd := h.launch("nfcapd", h.ns.Command("nfcapd", "-b", "127.0.0.1", "-p", "4739", "-B", "4000000", "-w", received))
	h.await(nfcapd, "Startup")
	h.run("collector", append([]string{"flows", "--ipfix", "127.0.0.1:4739"}, flowsFlags...)...)
	time.Sleep(300 * time.Millisecond)
	nfcapd.Stop()
	return received
}

func sortedSet(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }

func addressPairsInNfdump(t *testing.T, dir string) (pairs []string) {
	for line := range strings.Lines(elsewhere(t, nil, "nfdump", "-R", dir, "-q", "-N", "-6", "-o", "fmt:%sa %da")) {
		pairs = append(pairs, strings.Join(strings.Fields(line), " "))
	}
	return sortedSet(pairs)
}

func TestEveryFormatHasTheStandInsThatNfanonGives(t *testing.T) {
	testkit.Need(t, testkit.Program("nfanon"))
	h, dir := newHost(t), t.TempDir()
	history, key := t.TempDir(), testkit.WriteFile(t, "key", anonymizingKey)
	h.demo("--count 2000 --rate max", "--store", history)
	original := h.capturedByNfcapd("--store", history)
	before := addressPairsInNfdump(t, original)
	elsewhere(t, nil, "nfanon", "-q", "-K", anonymizingKey, "-r", original)
	want := addressPairsInNfdump(t, original)
	// nfanon's stand-ins for IPv6 do not keep prefixes, so those come from our own library.
	isIPv6 := func(pair string) bool { return strings.Contains(pair, ":") }
	want = slices.DeleteFunc(want, isIPv6)
	if len(want) < 50 || slices.Contains(before, want[0]) || !slices.ContainsFunc(before, isIPv6) {
		t.Fatalf("nfanon gives %v for %v", want, before)
	}
	ours := anonymize.New(anonymize.Key([]byte(anonymizingKey)))
	for _, pair := range before {
		src, dst, _ := strings.Cut(pair, " ")
		if isIPv6(pair) {
			want = append(want, fmt.Sprint(ours.Address(netip.MustParseAddr(src)), ours.Address(netip.MustParseAddr(dst))))
		}
	}
	slices.Sort(want)

	got := map[string][]string{"IPFIX": addressPairsInNfdump(t, h.capturedByNfcapd("--store", history, "--anonymize", key))}
	export := []string{"export", "--store", history, "--anonymize", key}
	h.run("collector", append(export, "--out", dir+"/out.pcapng")...)
	for _, p := range testkit.Tshark(t, dir+"/out.pcapng", "", "ip.src", "ip.dst", "ipv6.src", "ipv6.dst") {
		got["pcapng"] = append(got["pcapng"], p["ip.src"]+p["ipv6.src"]+" "+p["ip.dst"]+p["ipv6.dst"])
	}
	h.run("collector", append(export, "--format", "parquet", "--out", dir+"/export")...)
	for _, r := range askDuckDB(t, dir, "SELECT DISTINCT src, dst FROM records")[0] {
		got["Parquet"] = append(got["Parquet"], strings.TrimSpace(r.cells("src dst")))
	}
	for _, f := range h.flows(history, "--anonymize", key) {
		got["JSON"] = append(got["JSON"], f.Src+" "+f.Dst)
	}
	for _, format := range []string{"IPFIX", "pcapng", "Parquet", "JSON"} {
		if !slices.Equal(sortedSet(got[format]), want) {
			t.Errorf("%s has\n%.400s\nand nfanon\n%.400s", format, fmt.Sprint(sortedSet(got[format])), fmt.Sprint(want))
		}
	}
}

func TestAnAnonymousCaptureHasSoundChecksumsAndNoOriginalAddress(t *testing.T) {
	four := func(proto byte, options int, transport []byte) []byte {
		return testkit.Ethernet(testkit.IPv4(1, 2, proto, options, transport), 0x0800)
	}
	six := func(proto byte, transport []byte) []byte {
		return testkit.Ethernet(testkit.IPv6(1, 2, proto, transport), 0x86dd)
	}
	addAddress := testkit.TCP(1, 2, 3, 4, ack, []byte{30, 8, 0x31, 1, 203, 0, 113, 1}, 0)
	udp := []byte{0, 9, 0, 9, 0, 8, 1, 1}
	frames := [][]byte{
		four(6, 0, addAddress), four(6, 2, addAddress), six(6, addAddress), four(17, 0, udp), six(17, udp),
		four(1, 0, []byte{8, 0, 1, 1, 0, 1, 0, 2}), six(58, []byte{128, 0, 1, 1, 0, 1, 0, 2}),
	}
	whole := len(frames) // these have no payload, so that tshark can check them
	frames = append(frames, four(1, 0, append([]byte{5, 1, 0, 0, 203, 0, 113, 1}, testkit.IPv4(2, 1, 17, 0, udp)...)))

	h, out := host{T: t}, t.TempDir()+"/out.pcapng"
	export := []string{"collector", "export", "--store", h.stored(writeFrames(t, frames, everySecond)), "--out", out, "--anonymize"}
	h.refuses(append(export, testkit.WriteFile(t, "short", "secret")), "--anonymize", "32 bytes")
	h.refuses(append(export, ""), "--anonymize")
	h.run("collector", append(export[1:], testkit.WriteFile(t, "key", anonymizingKey), "host 203.0.113.1 or ip6")...)
	content, err := os.ReadFile(out)
	check(t, err)
	for _, text := range []string{"203.0.113.1", "198.51.100.2", "2001:db8:1::1", "2001:db8:2::2"} {
		if bytes.Contains(content, netip.MustParseAddr(text).AsSlice()) {
			t.Errorf("%s is still there", text)
		}
	}

	testkit.Need(t, testkit.Program("tshark"))
	const sound = "(ipv6 or ip.checksum.status == 1) and not _ws.malformed and " +
		"(tcp.checksum.status == 1 or udp.checksum.status == 1 or icmp.checksum.status == 1 or icmpv6.checksum.status == 1)"
	listed := elsewhere(t, nil, "tshark", "-n", "-r", out, "-Y", sound, "-T", "fields", "-e", "frame.interface_name",
		"-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE")
	if strings.Count(listed, "demo port") != whole || len(readFrames(t, out)) != len(frames) {
		t.Errorf("of %d packets, these are sound:\n%s", whole, listed)
	}
}

func TestALiveFeedAndARunningExportCanBeAnonymous(t *testing.T) {
	h, dir := newHost(t), t.TempDir()
	key := testkit.WriteFile(t, "key", anonymizingKey)
	collector, _ := h.serve("collector", "serve", "--store", dir+"/history", "--export", dir+"/export", "--export-anonymize", key)
	h.serve("softswitch", "--generate", "--count", "300")
	tail := h.start("collector", "tail", "--format", "jsonl", "--limit", "300", "--anonymize", key)
	blind := h.start("collector", "tail", "udp and ip[28] = 1")
	h.await(tail, "following")
	h.await(blind, "following")
	h.run("controller", "apply", "--config", testkit.Root("examples", "loopback.yaml"))
	h.await(tail, "300 records")
	h.await(blind, `bytes that were not recorded for \d+ records`)
	collector.Stop()

	var want, live, exported []string
	ours := anonymize.New(anonymize.Key([]byte(anonymizingKey)))
	for _, r := range h.query(dir + "/history") {
		want = append(want, ours.Address(netip.MustParseAddr(r.Src)).String())
	}
	for _, m := range regexp.MustCompile(`"src":"([^"]+)"`).FindAllStringSubmatch(tail.Output(), -1) {
		live = append(live, m[1])
	}
	for _, r := range askDuckDB(t, dir, "SELECT src FROM records ORDER BY seq")[0] {
		exported = append(exported, fmt.Sprint(r["src"]))
	}
	if len(want) != 300 || !slices.Equal(live, want) || !slices.Equal(exported, want) {
		t.Errorf("want %.9q\nlive %.9q\nexported %.9q", want, live, exported)
	}
}
