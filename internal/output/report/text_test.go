package report

import (
	"strings"
	"testing"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func TestNoTextFromACollectorSteersTheTerminal(t *testing.T) {
	status := func(text string) string {
		return NewStatus(&api.GetStatusResponse{
			Streams:      []*api.Stream{{Source: &api.Source{Switch: text}, Buffer: text, Error: text, Probe: text}},
			Switches:     []*api.Switch{{Name: text}},
			Device:       &api.Device{Engine: text, Name: text, Reason: text, Counters: map[string]uint64{text: 1}},
			IcrcKernel:   text,
			HistoryError: text,
			Connections:  []*api.Connection{{Peer: text, Protocol: text, Fallback: text}},
		}).String()
	}
	got := status("é\x1b[2J\r\n\t\u009b\u202e\xff")
	want := status(`é\x1b[2J\r\n\t\u009b\u202e\xff`)
	if got != want || !strings.Contains(got, "é") {
		t.Errorf("got %q\nwant %q", got, want)
	}
}
