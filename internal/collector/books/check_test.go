package books

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

func soundStream() Stream {
	return Stream{
		Source: Source{Switch: "edge 1", MAC: "02:00:00:00:00:01", Address: "192.0.2.1"},
		Target: Target{Epoch: 7, Slots: 8192, MAC: "02:00:00:00:00:02", Address: "2001:db8::2"},
		Buffer: DiskStaged,
		Opened: time.Now(),
		Probe:  "192.0.2.9 by iWARP on siw0",
		Ledger: Ledger{Ledger: store.Ledger{
			Sent: 10, Collected: 4, Lost: 3, Overrun: 2, Pending: 1, Missing: []store.Range{{1, 2}, {5, 5}},
		}},
	}
}

func TestAStreamFromOutsideIsChecked(t *testing.T) {
	const escape = "\x1b[2J"
	testkit.Check(t, soundStream().Check())
	for _, c := range []struct {
		says  string
		spoil func(*Stream)
	}{
		{"times", func(s *Stream) { s.Opened = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC) }},
		{"times", func(s *Stream) { s.Opened = time.Unix(-1, 0) }},
		{"times", func(s *Stream) { s.Closed = time.Date(2263, 1, 1, 0, 0, 0, 0, time.UTC) }},
		{"times", func(s *Stream) { s.Opened = time.Unix(math.MaxInt64, 0) }},
		{"buffer", func(s *Stream) { s.Buffer = escape }},
		{"ring", func(s *Stream) { s.Target.Slots = 1 << 40 }},
		{"printable", func(s *Stream) { s.Source.MAC = escape }},
		{"printable", func(s *Stream) { s.Source.Address = "a\nb" }},
		{"printable", func(s *Stream) { s.Target.MAC = "\u009b2J" }},
		{"printable", func(s *Stream) { s.Target.Address = strings.Repeat("1", 256) }},
		{"printable", func(s *Stream) { s.Probe = escape }},
		{"name", func(s *Stream) { s.Source.Switch = escape }},
		{"name", func(s *Stream) { s.Source.Switch = "" }},
		{"add up", func(s *Stream) { s.Ledger.Sent++ }},
		{"add up", func(s *Stream) { s.Ledger.Ledger = store.Ledger{Sent: 1, Collected: math.MaxUint64, Lost: 2} }},
		{"missing", func(s *Stream) { s.Ledger.Missing[1] = store.Range{2, 5} }},
		{"missing", func(s *Stream) { s.Ledger.Missing[1] = store.Range{6, 5} }},
		{"missing", func(s *Stream) { s.Ledger.Missing[1] = store.Range{10, 10} }},
	} {
		s := soundStream()
		c.spoil(&s)
		testkit.Says(t, s.Check(), c.says)
	}
}
