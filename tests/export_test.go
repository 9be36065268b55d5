package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// opensInWireshark checks that an export has the capture's headers, and that tshark complains of no more packets than in the capture.
func opensInWireshark(t *testing.T, path string) {
	h := host{T: t}
	dir := h.stored(path)
	out := testkit.WriteFile(t, "out.pcapng", h.run("collector", "export", "--store", dir, "--out", "-").stdout)
	records := h.query(dir)
	headers, packets := tsharkHeaders(t, out)
	sameHeaders(t, records, headers)
	interfaces := testkit.Tshark(t, out, "", "frame.interface_name")
	for i, r := range records {
		p := packets[i]
		stamp := fmt.Sprintf("%d.%09d", r.Time.Unix(), r.Time.Nanosecond())
		if p["frame.time_epoch"] != stamp || p["frame.len"] != fmt.Sprint(r.FrameLen) ||
			interfaces[i]["frame.interface_name"] != fmt.Sprint("demo port ", r.InPort) {
			t.Fatalf("%+v is exported as %v on %v", r, p, interfaces[i])
		}
	}
	const complaint = `(ip or ipv6) and (_ws.malformed or _ws.expert.severity == error or _ws.expert.group == "Checksum")`
	ours := testkit.Tshark(t, out, complaint, "frame.number", "_ws.expert.message")
	theirs := testkit.Tshark(t, path, complaint, "frame.number")
	if len(ours) > len(theirs) {
		t.Errorf("tshark complains of %v", ours)
	}
}

func TestPcapngOpensInWireshark(t *testing.T) {
	tcp, padding := testkit.TCP(40000, 443, 1, 2, ack, []byte{1, 1, 4, 2}, 30), []byte{6, 1, 1, 12, 15: 0}
	opensInWireshark(t, writeFrames(t, [][]byte{
		testkit.Ethernet(testkit.IPv4(1, 2, 6, 3, tcp), 0x8100, 0x0800),
		testkit.Ethernet(testkit.IPv4(1, 2, 17, 0, testkit.UDP(9, 9, 99)), 0x0800),
		testkit.Ethernet(testkit.IPv6(1, 2, 60, slices.Concat(padding, tcp)), 0x88a8, 0x8100, 0x86dd),
	}, every(1001)))
	t.Run("public", func(t *testing.T) {
		for _, path := range testkit.PublicCaptures(t) {
			t.Run(filepath.Base(path), func(t *testing.T) { opensInWireshark(t, path) })
		}
	})
}

func TestAnExportIsNotOverwrittenUnasked(t *testing.T) {
	h, folder := host{T: t}, t.TempDir()
	file := testkit.WriteFile(t, "mine.pcapng", "mine")
	export := []string{"collector", "export", "--store", h.stored(kernelCapture("smc_accepted.pcap"))}
	h.refuses(append(export, "--out", file), file, "--force")
	text, _ := os.ReadFile(file)
	if string(text) != "mine" {
		t.Error("the file has changed")
	}
	h.run("collector", append(export[1:], "--out", file, "--force")...)
	if len(readFrames(t, file)) != 41 {
		t.Error("the file is not replaced")
	}
	export = append(export, "--format", "parquet", "--out", folder)
	h.run("collector", export[1:]...)
	h.refuses(export, folder, "--force")
	h.run("collector", append(export[1:], "--force")...)
	files, _ := filepath.Glob(folder + "/records/date=*/switch=demo/*.parquet")
	if len(files) != 1 {
		t.Error(files)
	}
}

func TestNfcapdTakesTheFlows(t *testing.T) {
	testkit.Need(t, testkit.Program("nfcapd"))
	h := newHost(t)
	dir := t.TempDir()
	h.demo("--count 5000 --rate max", "--store", dir)
	send := []string{"collector", "flows", "--store", dir, "--ipfix", "127.0.0.1:4739"}
	h.refuses(send, "nothing takes IPFIX at 127.0.0.1:4739")
	received := h.capturedByNfcapd("--store", dir)
	var got, want []string
	dump := elsewhere(t, nil, "nfdump", "-R", received, "-q", "-N", "-6", "-o", "fmt:%sa %da %pr %sp %dp %pkt %byt")
	for line := range strings.Lines(dump) {
		line = strings.Join(strings.Fields(line), " ")
		got = append(got, strings.Replace(line, " 0.0 ", " 0 ", 1)) // nfdump prints ICMP's type.code in place of a port
	}
	for _, f := range h.flows(dir) {
		want = append(want, fmt.Sprint(f.Src, " ", f.Dst, " ", f.Proto, f.Sport, f.Dport, f.Packets, f.IPBytes))
	}
	slices.Sort(got)
	slices.Sort(want)
	if len(want) < 100 || !slices.Equal(got, want) {
		t.Errorf("nfdump has %d flows of %d:\n%.600v\n%.600v", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}
