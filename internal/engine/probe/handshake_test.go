package probe

import (
	"bytes"
	"testing"
)

func FuzzTicket(f *testing.F) {
	f.Add(append(Encode(Ticket{1, 2, 3, 4, 5}), 0, 0))
	f.Add(Encode(Grant{1, 2, 3}))
	f.Fuzz(func(t *testing.T, private []byte) {
		if ticket, err := Decode[Ticket](private); err == nil && !bytes.HasPrefix(private, Encode(ticket)) {
			t.Errorf("%x reads as %+v", private, ticket)
		}
	})
}
