package export

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
)

func TestTsharkReadsThePcapng(t *testing.T) {
	const count = 10
	var capture bytes.Buffer
	_, err := Pcapng(t.Context(), sourceOf(t, batchOf("leaf", 1, 500, count)), scan.Scope{}, &capture, Options{})
	check(t, err)

	path := testkit.WriteFile(t, "export.pcapng", capture.Bytes())
	packets := testkit.Tshark(t, path, `ip.src == 203.0.113.1 and frame.len == 100 and frame.interface_name == "leaf port 7"`,
		"frame.time_epoch", "tcp.srcport", "udp.srcport")
	if len(packets) != count {
		t.Fatalf("tshark finds %d packets, want %d", len(packets), count)
	}
	for i, packet := range packets {
		wantTime := strconv.FormatInt(midnight.Unix(), 10) + ".00" + strconv.Itoa(i) + "000000"
		if packet["frame.time_epoch"] != wantTime || packet["tcp.srcport"]+packet["udp.srcport"] != strconv.Itoa(500+i) {
			t.Errorf("packet %d is %v", i, packet)
		}
	}
}
