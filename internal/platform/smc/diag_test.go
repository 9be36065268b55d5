package smc

import (
	"encoding/binary"
	"strings"
	"testing"
)

func FuzzParseSocket(f *testing.F) {
	native := binary.NativeEndian
	declined := make([]byte, diagMessageSize)
	declined = native.AppendUint16(declined, 12) // the attribute's size
	declined = native.AppendUint16(declined, attrFallback)
	declined = native.AppendUint32(declined, peerDeclined)
	declined = native.AppendUint32(declined, 0x03030002)
	_, s, _ := parseSocket(declined)
	if !strings.HasPrefix(s.explain(), "the peer declined, since no RDMA device") {
		f.Error(s.explain())
	}
	f.Add(declined)
	f.Fuzz(func(t *testing.T, message []byte) {
		e, s, ok := parseSocket(message)
		if ok && (!e.remote.IsValid() || s.explain() == "") {
			t.Errorf("%x reads as %v, %v", message, e, s)
		}
	})
}
