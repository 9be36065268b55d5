package probe

import (
	"bytes"
	"testing"
)

func FuzzTicket(f *testing.F) {
	f.Add(append(Encode(Ticket{Epoch: 1, QP: 2, RKey: 3, FirstPSN: 4, VA: 5}), 0, 0))
	f.Add(Encode(Grant{VA: 1, Slots: 2, RKey: 3}))
	f.Fuzz(func(t *testing.T, private []byte) {
		ticket, err := Decode[Ticket](private)
		if err == nil && !bytes.HasPrefix(private, Encode(ticket)) {
			t.Errorf("%x reads as %+v", private, ticket)
		}
	})
}
