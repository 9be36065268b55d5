package message

import (
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// FromLedger returns the API's message for the terms that a reader keeps.
func FromLedger(l *store.Ledger) *api.Ledger {
	out := &api.Ledger{
		Sent: l.Sent, Collected: l.Collected, Lost: l.Lost, Overrun: l.Overrun, Pending: l.Pending,
		Missing: make([]*api.Range, len(l.Missing)), MissingTruncated: l.MissingTruncated,
	}
	for i, r := range l.Missing {
		out.Missing[i] = &api.Range{First: r[0], Last: r[1]}
	}
	return out
}

// ToLedger is the reverse of FromLedger.
func ToLedger(l *api.Ledger) store.Ledger {
	out := store.Ledger{
		Sent: l.GetSent(), Collected: l.GetCollected(), Lost: l.GetLost(), Overrun: l.GetOverrun(), Pending: l.GetPending(),
		Missing: make([]store.Range, len(l.GetMissing())), MissingTruncated: l.GetMissingTruncated(),
	}
	for i, r := range l.GetMissing() {
		out.Missing[i] = store.Range{r.GetFirst(), r.GetLast()}
	}
	return out
}
