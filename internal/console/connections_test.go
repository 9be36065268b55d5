package console

import (
	"strings"
	"testing"

	"github.com/ringtap/ringtap/store"
)

func TestAConnectionSaysWhenTheMissingRecordsAreNotItsOwn(t *testing.T) {
	saysSo := func(c *Console, call string) bool {
		notes := ask[struct{ Notes []string }](t, c, call).Notes
		return strings.Contains(strings.Join(notes, "\n"), "plots lack none")
	}
	lossy := newConsole(t)
	equal(t, "with loss in the connection's time", saysSo(lossy, "connection"), false)
	equal(t, "with no loss", saysSo(lossy, "connection?"+between(0, perSecond)), false)

	// The leaf loses nothing, and the spine all.
	dir := t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	leaf := segments(0, perSecond)
	w.Append(&leaf)
	spine := store.Batch{Switch: "spine", Epoch: 2, First: perSecond, GapStart: start.UnixNano()}
	spine.Clock.Wall = timeOf(perSecond).UnixNano()
	spine.Gap.Lost = perSecond
	w.Append(&spine)
	for _, stream := range []store.ClosedStream{
		{Switch: "leaf", Epoch: 1, Ledger: store.Ledger{Sent: perSecond, Collected: perSecond}},
		{Switch: "spine", Epoch: 2, Ledger: store.Ledger{Sent: perSecond, Lost: perSecond}},
	} {
		stream.Opened = start
		stream.Closed = timeOf(perSecond)
		stream.Exact = true
		w.CloseStream(&stream)
	}
	check(t, w.Close())
	equal(t, "with loss at another switch", saysSo(New(configOver(dir)), "connection"), true)
}
