package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// opensInWireshark checks that an export has the capture's headers, and no complaint that the capture lacks.
func opensInWireshark(t *testing.T, path string) {
	h := host{T: t}
	dir := h.stored(path)
	out, records := testkit.WriteFile(t, "out.pcapng", h.run("collector", "export", "--store", dir, "--out", "-").stdout), h.query(dir)
	headers, packets := tsharkHeaders(t, out)
	sameHeaders(t, records, headers)
	interfaces := testkit.Tshark(t, out, "", "frame.interface_name")
	for i, r := range records {
		if p := packets[i]; p["frame.time_epoch"] != fmt.Sprintf("%d.%09d", r.Time.Unix(), r.Time.Nanosecond()) || p["frame.len"] != fmt.Sprint(r.FrameLen) ||
			interfaces[i]["frame.interface_name"] != fmt.Sprint("demo port ", r.InPort) {
			t.Fatalf("%+v is exported as %v on %v", r, p, interfaces[i])
		}
	}
	const complaint = `(ip or ipv6) and (_ws.malformed or _ws.expert.severity == error or _ws.expert.group == "Checksum")`
	if ours, theirs := testkit.Tshark(t, out, complaint, "frame.number", "_ws.expert.message"), testkit.Tshark(t, path, complaint, "frame.number"); len(ours) > len(theirs) {
		t.Errorf("tshark complains of %v", ours)
	}
}

func TestPcapngOpensInWireshark(t *testing.T) {
	tcp, padding := testkit.TCP(40000, 443, 1, 2, ack, []byte{1, 1, 4, 2}, 30), []byte{6, 1, 1, 12, 15: 0}
	opensInWireshark(t, writeFrames(t, [][]byte{
		testkit.Ethernet(testkit.IPv4(1, 2, 6, 3, tcp), 0x8100, 0x0800), testkit.Ethernet(testkit.IPv4(1, 2, 17, 0, testkit.UDP(9, 9, 99)), 0x0800),
		testkit.Ethernet(testkit.IPv6(1, 2, 60, slices.Concat(padding, tcp)), 0x88a8, 0x8100, 0x86dd),
	}, every(1001)))
	t.Run("public", func(t *testing.T) {
		for _, path := range testkit.PublicCaptures(t) {
			t.Run(filepath.Base(path), func(t *testing.T) { opensInWireshark(t, path) })
		}
	})
}

func TestAnExportIsNotOverwrittenUnasked(t *testing.T) {
	h, file, folder := host{T: t}, testkit.WriteFile(t, "mine.pcapng", "mine"), t.TempDir()
	export := []string{"collector", "export", "--store", h.stored(kernelCapture("smc_accepted.pcap"))}
	h.refuses(append(export, "--out", file), file, "--force")
	if text, _ := os.ReadFile(file); string(text) != "mine" {
		t.Error("the file has changed")
	}
	if h.run("collector", append(export[1:], "--out", file, "--force")...); len(readFrames(t, file)) != 41 {
		t.Error("the file is not replaced")
	}
	export = append(export, "--format", "parquet", "--out", folder)
	h.run("collector", export[1:]...)
	h.refuses(export, folder, "--force")
	h.run("collector", append(export[1:], "--force")...)
	if files, _ := filepath.Glob(folder + "/records/date=*/switch=demo/*.parquet"); len(files) != 1 {
		t.Error(files)
	}
}

func TestNfcapdTakesTheFlows(t *testing.T) {
	testkit.Need(t, testkit.Program("nfcapd"))
	h, dir, received := newHost(t), t.TempDir(), t.TempDir()
	h.demo("--count 5000 --rate max", "--store", dir)
	send := []string{"collector", "flows", "--store", dir, "--ipfix", "127.0.0.1:4739"}
	h.refuses(send, "nothing takes IPFIX at 127.0.0.1:4739")
	nfcapd := h.launch("nfcapd", h.ns.Command("nfcapd", "-b", "127.0.0.1", "-p", "4739", "-B", "4000000", "-w", received))
	h.await(nfcapd, "Startup")
	h.run("collector", send[1:]...)
	time.Sleep(300 * time.Millisecond)
	nfcapd.Stop()
	var got, want []string
	for line := range strings.Lines(elsewhere(t, nil, "nfdump", "-R", received, "-q", "-N", "-6", "-o", "fmt:%sa %da %pr %sp %dp %pkt %byt")) {
		got = append(got, strings.Replace(strings.Join(strings.Fields(line), " "), " 0.0 ", " 0 ", 1)) // ICMP's type and code
	}
	for _, f := range h.flows(dir) {
		want = append(want, fmt.Sprint(f.Src, " ", f.Dst, " ", f.Proto, f.Sport, f.Dport, f.Packets, f.IPBytes))
	}
	slices.Sort(got)
	if slices.Sort(want); len(want) < 100 || !slices.Equal(got, want) {
		t.Errorf("nfdump has %d flows of %d:\n%.600v\n%.600v", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}
