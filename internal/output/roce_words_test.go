package output

import (
	"testing"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

func TestARoCEPacketIsSummedUpByItsOperation(t *testing.T) {
	for _, c := range []struct {
		opcode, syndrome byte
		want             string
	}{
		{0x0a, 0, "write only"}, {0x21, 0, "send middle"}, {0x0c, 0x60, "read request"}, {0x81, 0, "CNP"}, {0xc4, 0, ""}, {0x1f, 0, ""},
		{0x11, 0x1f, "ACK"}, {0x11, 0x60, "NAK"}, {0x11, 0x2e, "NAK"}, {0xb1, 0x60, "NAK"}, {0x51, 0, "ACK or NAK"},
	} {
		var r store.Record
		udp := []byte{0xc0, 0, roce.UDPPort >> 8, roce.UDPPort & 0xff, 0, 32, 0, 0}
		r.Set(&store.Fields{Proto: ipproto.UDP, TransportHeader: udp})
		r.SetRoCE(roce.BTH{c.opcode, 0, 0xff, 0xff, 0, 0, 0, 1, 0, 0, 0, 1}, uint32(c.syndrome)<<24)
		got := Summarize(&r).Flags
		if got != c.want {
			t.Errorf("opcode %#x with syndrome %#x: got %q, want %q", c.opcode, c.syndrome, got, c.want)
		}
	}
}
