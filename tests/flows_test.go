package tests

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func inVLAN(id uint16, frame []byte) []byte {
	return slices.Concat(frame[:12], []byte{0x81, 0, byte(id >> 8), byte(id)}, frame[12:])
}

// mirroredTwice is 8 segments of a flow in a VLAN, of which 2 are sent again, and a copy of each that comes after the next.
func mirroredTwice(vlan uint16) (frames [][]byte) {
	var waiting [][]byte
	for i, seq := range []uint32{0, 100, 200, 100, 300, 400, 400, 500} {
		frame := segment(9, seq, ack, 100)
		binary.BigEndian.PutUint16(frame[18:], uint16(1+i))
		frames = append(frames, inVLAN(vlan, frame))
		frames = append(frames, waiting...)
		waiting = [][]byte{inVLAN(vlan, frame)}
	}
	return append(frames, waiting...)
}

func TestFlowsAreToldApartByVLANAndCopiesAreNoRetransmissions(t *testing.T) {
	h := host{T: t}
	frames := slices.Concat(mirroredTwice(7), mirroredTwice(8), [][]byte{segment(9, 0, ack, 100)})
	var got [][4]uint64
	for _, f := range h.flows(h.stored(writeFrames(t, frames, every(time.Millisecond)))) {
		got = append(got, [4]uint64{f.VLAN, f.Packets, f.Duplicates, f.Retransmissions})
	}
	if !slices.Equal(got, [][4]uint64{{7, 16, 8, 2}, {8, 16, 8, 2}, {0, 1, 0, 0}}) {
		t.Errorf("the VLANs, packets, duplicates and retransmissions are %v", got)
	}
}

// askDuckDB runs the documented views and some documented queries in the folder that holds an export.
func askDuckDB(t *testing.T, dir string, queries ...string) [][]row {
	t.Helper()
	testkit.Need(t, testkit.Program("duckdb"))
	cmd := exec.Command("duckdb", "-json", "-c", strings.Join(append(documentedSQL(t, "duckdb"), queries...), ";\n"))
	cmd.Dir = dir
	r := runToEnd(t, cmd)
	if r.code != 0 {
		t.Fatal(r.stderr)
	}
	return decode[[]row](t, r.stdout)
}

// Few ids, sequence numbers and VLANs, at steps around both time limits, take every branch of the rules.
func TestTheDocumentedSQLFindsTheSameDuplicates(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var frames [][]byte
	times := []time.Time{newYear}
	for i := range 6000 {
		port := uint16(i / 60)
		tcp := testkit.TCP(port, 443, 100*random.Uint32N(3), 1, []byte{ack, ack, ack, fin | ack, syn}[random.IntN(5)], nil, 100)
		if port%4 == 0 {
			tcp[17] = byte(random.IntN(2)) // as a later timestamp changes the checksum
		}
		frame := testkit.Ethernet(testkit.IPv6(1, 2, 6, tcp), 0x86dd)
		if port%4 > 0 {
			frame = testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, tcp), 0x0800)
			binary.BigEndian.PutUint16(frame[18:], port%2+uint16(random.IntN(int(port%4))))
		}
		if random.IntN(4) == 0 {
			frame = inVLAN(uint16(random.IntN(2)), frame)
		}
		frames = append(frames, frame)
		times = append(times, times[i].Add(time.Duration(random.IntN(4))*500*time.Microsecond))
	}
	h, dir := host{T: t}, t.TempDir()
	history := h.stored(writeFrames(t, frames, func(i int) time.Time { return times[i] }))
	h.run("collector", "export", "--store", history, "--format", "parquet", "--out", dir+"/export")

	flows := decode[row](t, h.run("collector", "flows", "--store", history, "--format", "jsonl").stdout)
	if !slices.ContainsFunc(flows, func(r row) bool { return r["duplicates"] != 0.0 }) {
		t.Error("there are no duplicates")
	}
	flows = slices.DeleteFunc(flows, func(r row) bool { return r["retransmissions"] == 0.0 })
	const names = "vlan src sport retransmissions"
	got, want := cellsOf(askDuckDB(t, dir, documentedSQL(t, "retransmissions")...)[0], names), cellsOf(flows, names)
	if !slices.Equal(got, want) || len(want) < 200 {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

// copyReleasedExport puts into a folder what the first release exported of troubledConnection(1), a millisecond apart.
func copyReleasedExport(t *testing.T, to string) {
	check(t, os.CopyFS(to, os.DirFS(filepath.Join("testdata", "released-export"))))
}

func TestAReleasedExportReadsAsOneTableWithNewFiles(t *testing.T) {
	// DuckDB would take the columns from the first file, so the new one comes first once, and last once.
	for _, day := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		h, dir := host{T: t}, t.TempDir()
		copyReleasedExport(t, dir+"/export")
		at := func(i int) time.Time { return every(time.Millisecond)(i).Add(day) }
		history := h.stored(writeFrames(t, mirroredTwice(7), at))
		h.run("collector", "export", "--store", history, "--format", "parquet", "--out", dir+"/export")

		answers := askDuckDB(t, dir, append(documentedSQL(t, "talkers", "retransmissions"),
			"SELECT ttl, dscp, count(*) AS records FROM records GROUP BY ALL")...)
		got := slices.Concat(cellsOf(answers[0], "vlan sport packets"), cellsOf(answers[1], "vlan sport retransmissions"),
			cellsOf(answers[2], "ttl dscp records"))
		if !slices.Equal(got, []string{"0 1 16 ", "7 9 16 ", "0 1 4 ", "7 9 2 ", "0 0 16 ", "64 4 16 "}) {
			t.Errorf("%q", got)
		}
	}
}

func TestTsharkReadsTheNewerIPFIXElements(t *testing.T) {
	echo := []byte{3, 13, 0, 1, 0, 0, 0, 0}
	first := testkit.IPv4(1, 2, 1, 0, echo)
	first[1] = 46<<2 | 1
	second := slices.Clone(first)
	second[8] = 9
	frames := [][]byte{
		inVLAN(7, testkit.Ethernet(first, 0x0800)), inVLAN(7, testkit.Ethernet(second, 0x0800)),
		testkit.Ethernet(testkit.IPv6(1, 2, 58, echo), 0x86dd),
	}
	h := host{T: t}
	receiver, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	defer receiver.Close() //nolint:errcheck // only read
	h.run("collector", "flows", "--store", h.stored(writeFrames(t, frames, everySecond)), "--ipfix", receiver.LocalAddr().String())

	var datagrams [][]byte
	check(t, receiver.SetReadDeadline(time.Now().Add(30*time.Second)))
	for range 2 {
		message := make([]byte, 1500)
		size, _, err := receiver.ReadFrom(message)
		check(t, err)
		udp := slices.Concat(testkit.UDP(9, 4739, size)[:8], message[:size])
		datagrams = append(datagrams, testkit.Ethernet(testkit.IPv4(1, 2, 17, 0, udp), 0x0800))
	}
	names := strings.Fields(`cflow.vlanid cflow.tos cflow.ip_dscp cflow.ttl_min cflow.ttl_max cflow.frag_ident
		cflow.icmp_type_code_ipv4 cflow.icmp_ipv6_type cflow.icmp_ipv6_code`)
	var got []string
	for _, p := range testkit.Tshark(t, writeFrames(t, datagrams, everySecond), "", names...) {
		var values []string
		for _, name := range names {
			values = append(values, p[name])
		}
		got = append(got, strings.Join(values, ","))
	}
	slices.Sort(got)
	if !slices.Equal(got, []string{"0,0x12,4,64,64,,,3,13", "7,0xb9,46,9,64,4660,0x030d,,"}) {
		t.Errorf("%q", got)
	}
}
