package smc

import (
	"encoding/binary"
	"strings"
	"testing"
)

func FuzzParseSocket(f *testing.F) {
	native := binary.NativeEndian
	declined := native.AppendUint32(native.AppendUint32(native.AppendUint16(native.AppendUint16(make([]byte, diagMessageSize), 12), attrFallback), peerDeclined), 0x03030002)
	if _, s, _ := parseSocket(declined); !strings.HasPrefix(s.explain(), "the peer declined, since no RDMA device") {
		f.Error(s.explain())
	}
	f.Add(declined)
	f.Fuzz(func(t *testing.T, message []byte) {
		if e, s, ok := parseSocket(message); ok && (!e.remote.IsValid() || s.explain() == "") {
			t.Errorf("%x reads as %v, %v", message, e, s)
		}
	})
}
