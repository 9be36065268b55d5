package filter

import (
	"math"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// plainTraffic is mostly TCP over IPv4.
func plainTraffic() store.Batch {
	batch := store.Batch{Records: make([]byte, 1024*store.RecordSize)}
	for i := range batch.Len() {
		fields := store.Fields{Proto: 6, FrameLen: 60 + i, TransportOffset: 20}
		fields.TransportHeader = testkit.TCP(uint16(i), 443, 1, 2, 0x10, nil, 0)
		if i%4 == 0 {
			fields.Proto = 17
			fields.TransportHeader = testkit.UDP(uint16(i), 53, 0)
		}
		fields.IPHeader = testkit.IPv4(byte(i), 2, fields.Proto, 0, nil)
		if i%8 == 1 {
			fields.TransportOffset = 40
			fields.IPHeader = testkit.IPv6(byte(i), 2, fields.Proto, nil)
		}
		batch.Record(i).Set(&fields)
	}
	return batch
}

func BenchmarkSelect(b *testing.B) {
	batch := plainTraffic()
	for _, text := range []string{
		"tcp", "port 80", "syn", "host 203.0.113.9", "net 2001:db8:1::/64", "tcp and host 203.0.113.9 and port 443", "vlan 7", "proto 47",
		"len > 100", "ip[8] < 5", "tcp[tcpflags] & (tcp-syn|tcp-fin) != 0", "tcp[0:2] > tcp[2:2]", "tcp[20:4] = 1", "icmp[0] = 8",
	} {
		f, err := Parse(text)
		testkit.Check(b, err)
		b.Run(text, func(b *testing.B) {
			var runs []store.Batch
			for b.Loop() {
				runs = runs[:0]
				Select(&runs, &batch, math.MinInt64, math.MaxInt64-1, f)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch.Len()), "ns/record")
		})
	}
}
