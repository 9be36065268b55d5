package source

import (
	"bytes"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestNoPayloadEntersARecord(t *testing.T) {
	var h Headers
	for i, frame := range testkit.OddPackets() {
		h.Parse(frame, len(frame))
		if len(h.IP) > ipv6Size || bytes.IndexByte(h.Transport, testkit.PayloadByte) >= 0 {
			t.Errorf("packet %d gives %x and %x", i, h.IP, h.Transport)
		}
	}
}

func TestASnapLengthInTheOptionsKeepsTheHeader(t *testing.T) {
	segment := testkit.TCP(1, 2, 3, 4, 2, make([]byte, 20), 0)
	frame := testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, segment), etherTypeIPv4)
	var cut, runt Headers
	cut.Parse(frame[:60], len(frame))
	runt.Parse(frame[:60], 60)
	if len(cut.Transport) != 26 || runt.Transport != nil {
		t.Errorf("cut by the capture: %x; cut on the wire: %x", cut.Transport, runt.Transport)
	}
}

func FuzzParser(f *testing.F) {
	const longestTCP = 60
	for _, frame := range testkit.OddPackets() {
		f.Add(frame[:min(len(frame), 200)], uint8(0))
	}
	f.Fuzz(func(t *testing.T, frame []byte, uncaptured uint8) {
		var h Headers
		h.Parse(frame, len(frame)+int(uncaptured))
		if h.RoCE != nil && len(h.RoCE) < roceSize {
			t.Errorf("the RoCE headers are too short: %+v", h)
		}
		if h.Transport == nil {
			return
		}
		if h.IP == nil || len(h.Transport) < udpSize || len(h.Transport) > longestTCP {
			t.Errorf("the transport header is impossible: %+v", h)
		}
	})
}
