package softswitch

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/source/capture"
)

func TestNoPayloadEntersARecord(t *testing.T) {
	var h headers
	for i, frame := range testkit.OddPackets() {
		if h.parse(frame, len(frame)); len(h.ip) > ipv6Size || bytes.IndexByte(h.transport, testkit.PayloadByte) >= 0 {
			t.Errorf("packet %d gives %x and %x", i, h.ip, h.transport)
		}
	}
}

func TestASnapLengthInTheOptionsCostsNoHeader(t *testing.T) {
	frame := testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, testkit.TCP(1, 2, 3, 4, 2, make([]byte, 20), 0)), etherTypeIPv4)
	var cut, runt headers
	cut.parse(frame[:60], len(frame))
	if runt.parse(frame[:60], 60); len(cut.transport) != 26 || runt.transport != nil {
		t.Errorf("cut by the capture: %x; cut on the wire: %x", cut.transport, runt.transport)
	}
}

func FuzzParser(f *testing.F) {
	for _, frame := range testkit.OddPackets() {
		f.Add(frame[:min(len(frame), 200)], uint8(0))
	}
	f.Fuzz(func(t *testing.T, frame []byte, hidden uint8) {
		var h headers
		h.parse(frame, len(frame)+int(hidden))
		if h.transport != nil && (h.ip == nil || len(h.transport) < udpSize || len(h.transport) > 60) || h.reply != nil && len(h.reply) < replySize {
			t.Errorf("%+v", h)
		}
	})
}

func TestTsharkFindsGeneratedTrafficSound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "generated.pcap")
	w, err := capture.Create(path)
	testkit.Check(t, err)
	g, batch := NewGenerator(1), make([]Packet, BatchSize)
	for i := range 60 {
		_, _ = g.Next(batch)
		for _, p := range batch {
			w.Write(time.Unix(int64(i), 0), append(slices.Clone(p.Data), make([]byte, p.Length-len(p.Data))...))
		}
	}
	testkit.Check(t, w.Close())
	seen := map[string]int{}
	fields := []string{"tcp.analysis.lost_segment", "tcp.analysis.ack_lost_segment", "tcp.analysis.retransmission", "tcp.connection.fin", "udp.length", "ipv6.plen"}
	for _, p := range testkit.Tshark(t, path, "ip or ipv6", fields...) {
		for field, value := range p {
			if value != "" {
				seen[field]++
			}
		}
	}
	for i, field := range fields {
		if (seen[field] == 0) != (i < 2) {
			t.Errorf("%d packets have %s", seen[field], field)
		}
	}
}
