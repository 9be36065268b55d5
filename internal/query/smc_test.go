package query

import (
	"bytes"
	"testing"
)

func FuzzTCPOptions(f *testing.F) {
	f.Add([]byte("\x02\x04\x05\xb4\x01\xfe\x06\xe2\xd4\xc3\xd9"))
	f.Add([]byte("\xfd\x01"))
	f.Fuzz(func(t *testing.T, options []byte) {
		if hasSMCOption(options) && !bytes.Contains(options, []byte("\x06\xe2\xd4\xc3\xd9")) {
			t.Errorf("%x is taken for SMC", options)
		}
	})
}
