package tests

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

type smcCounts struct {
	Connections, Offered, Agreed int
	Eligible                     int `json:"eligible_bytes"`
	Suited                       int `json:"well_suited_bytes"`
	Bytes                        int `json:"tcp_bytes"`
}

func (h host) smc(dir string, flags ...string) smcCounts {
	h.Helper()
	return decode[smcCounts](h.T, h.run("collector", append([]string{"smc", "--json", "--store", dir}, flags...)...).stdout)[0]
}

func TestSMCOptionsMatchTshark(t *testing.T) {
	for _, name := range []string{"smc_accepted.pcap", "smc_declined.pcap", "smc_declined_by_client.pcap", "smc_fallback.pcap"} {
		h, path := host{T: t}, kernelCapture(name)
		var want smcCounts
		for _, p := range testkit.Tshark(t, path, "tcp", "frame.len", "tcp.flags", "tcp.options") {
			want.Bytes += decode[int](t, p["frame.len"])[0]
			hasOption := strings.Contains(p["tcp.options"], "fe06e2d4c3d9")
			switch p["tcp.flags"] {
			case "0x0002": // SYN
				want.Connections++
				if hasOption {
					want.Offered++
				}
			case "0x0012": // SYN and ACK
				if hasOption {
					want.Agreed++
				}
			}
		}
		dir := h.stored(path)
		want.Eligible = want.Bytes
		if h.smc(dir) != want || want.Offered == 0 || (want.Agreed == 0) != (name == "smc_fallback.pcap") {
			t.Errorf("%s: got %+v, want %+v", name, h.smc(dir), want)
		}
		text := h.run("collector", "smc", "--store", dir).stdout
		if strings.Contains(text, "using") || !strings.Contains(text, "agreed") {
			t.Error(text)
		}
	}
}

func TestWhatCountsAsEligibleAndSuited(t *testing.T) {
	const smc = "\xe2\xd4\xc3\xd9"
	var frames [][]byte
	for i, options := range [][2]string{ // of the SYN, and of its answer
		{"\x01\x01\xfe\x06" + smc, "\xfd\x06" + smc + "\x00\x00"},
		{"\xfe\x06" + smc + "\x01\x01", ""},
		{"", "\xfe\x06" + smc + "\x01\x01"},
		{"\xfe\x06\xf9\x89\x00\x00\x01\x01", ""},
		{"\x02\x00\xfe\x06" + smc, ""},
		{"\x01\x01\xfe\x09" + smc, ""},
		{"\x00\x01\xfe\x06" + smc, ""},
	} {
		request := testkit.IPv4(1, 2, 6, 0, testkit.TCP(uint16(1000+i), 443, 1, 0, syn, []byte(options[0]), 0))
		answer := testkit.Reversed(testkit.IPv4(1, 2, 6, 0, testkit.TCP(443, uint16(1000+i), 1, 2, syn|ack, []byte(options[1]), 0)))
		frames = append(frames, testkit.Ethernet(request, 0x0800), testkit.Ethernet(answer, 0x0800))
	}
	short := len(slices.Concat(frames...))
	frames = append(frames, slices.Repeat([][]byte{segment(2000, 1, ack, 8946)}, 120)...)
	frames = append(frames, segment(2001, 1, ack, 46), testkit.Ethernet(segment(2001, 1, ack, 42)[14:], 0x8100, 0x0800))
	h, long := host{T: t}, 120*9000
	dir := h.stored(writeFrames(t, frames, every(100*time.Millisecond)))
	for subnets, want := range map[string]smcCounts{
		"":                     {9, 2, 1, 0, 0, short + long + 200},
		"--subnet 192.0.0.0/4": {9, 2, 1, short + long, long, short + long + 200},
		"--subnet 192.0.0.0/4 --subnet 203.0.113.0/24": {9, 2, 1, 0, 0, short + long + 200},
	} {
		got := h.smc(dir, strings.Fields(subnets)...)
		if got != want {
			t.Errorf("%s: got %+v, want %+v", subnets, got, want)
		}
	}
	h.refuses([]string{"collector", "smc", "--store", dir, "--subnet", "10.1"}, "--subnet", "10.1.0.0/16")
}
