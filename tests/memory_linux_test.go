package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	machine "github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/store"
)

// peakMiB runs a collector's command as on two cores. It returns the most memory that it was seen to have, and its notes.
func (h host) peakMiB(command string, more ...string) (peak int64, printed string) {
	h.Helper()
	cmd := h.command("collector", append(strings.Fields(command), more...)...)
	cmd.Env = append(cmd.Environ(), "GOMAXPROCS=2")
	var output strings.Builder
	cmd.Stderr = &output
	check(h.T, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for len(ended) == 0 {
		peak = max(peak, machine.Resident(cmd.Process.Pid)>>20)
		time.Sleep(2 * time.Millisecond)
	}
	return peak, output.String()
}

// floodHistory returns a history in which each record is a new flow from a new source.
func floodHistory(t *testing.T, count int) (dir string) {
	dir = t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	generator := traffic.NewGenerator(traffic.Flood, 1e6, 1)
	b := store.Batch{Switch: "leaf", Epoch: 1, Records: make([]byte, 1000*store.RecordSize)}
	for ; b.First < uint64(count); b.First += uint64(b.Len()) {
		generator.Records(b.Records, b.First, b.Epoch)
		w.Append(&b)
	}
	check(t, w.Close())
	return dir
}

func TestAQuestionAboutAFloodStaysWithinItsMemory(t *testing.T) {
	h := host{T: t}
	dir := floodHistory(t, 700_000)
	for question, want := range map[string]string{
		"flows --top 100000":                  "the top 100,000 of 700,000 flows",
		"connections --top 1":                 "the top 1 of 700,000 connections",
		"connections --top 100000":            "a lower --top",
		"smc":                                 "700,000 connections",
		"top --group src,sport,ip_id --peaks": "all that --max-memory 128MiB holds",
		"series --group src":                  "all that --max-memory 128MiB holds",
	} {
		peak, printed := h.peakMiB(question, "--store", dir, "--max-memory", "128MiB")
		t.Logf("%s: %d MiB", question, peak)
		if peak > 128 || peak < 32 || !strings.Contains(printed, want) {
			t.Errorf("%s takes %d MiB, and notes %s", question, peak, printed)
		}
	}
}
