package export

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringtap/ringtap/store"
)

func followerOf(dir string, end store.Position, place Place) *Follower {
	return &Follower{Dir: dir, End: func() store.Position { return end }, Place: place, Log: slog.New(slog.DiscardHandler)}
}

func catchUp(t *testing.T, f *Follower) {
	t.Helper()
	if !f.CatchUp(t.Context()) {
		t.Fatal("the export failed")
	}
}

func wantMetric(t *testing.T, f *Follower, name string, want float64) {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(f.Metrics())
	families, err := registry.Gather()
	check(t, err)
	for _, family := range families {
		if family.GetName() != "ringtap_"+name {
			continue
		}
		metric := family.GetMetric()[0]
		got := metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		if got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
		return
	}
	t.Errorf("there is no metric %s", name)
}

func TestFollowerGoesOnAfterARestart(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	first, second := batchOf("leaf", 1, 0, 100), batchOf("leaf", 1, 100, 50)
	catchUp(t, followerOf(dir, appendSegment(t, dir, first), folder(out)))

	restarted := followerOf(dir, appendSegment(t, dir, second), folder(out))
	catchUp(t, restarted)
	wantExported(t, out, first, second)
	wantMetric(t, restarted, "export_records_total", 50)
	wantMetric(t, restarted, "export_gaps_total", 0)
}

// failingPlace takes a number of files, and then fails.
type failingPlace struct {
	Place
	left int
}

func (p *failingPlace) put(ctx context.Context, temp, name string) error {
	if p.left == 0 {
		return errors.New("the place is down")
	}
	p.left--
	return p.Place.put(ctx, temp, name)
}

func TestAStepThatFailsHalfwayIsDoneAgainWithoutDuplicates(t *testing.T) {
	const files = 5 // the claim, the gaps, the ledgers, and the records of two switches
	for left := range files {
		dir, out := t.TempDir(), t.TempDir()
		batches := []*store.Batch{batchOf("leaf", 1, 0, 100), batchOf("spine", 2, 0, 100), batchOf("leaf", 1, 100, 100)}
		failing := followerOf(dir, appendSegment(t, dir, batches[:2]...), &failingPlace{Place: folder(out), left: left})
		if failing.CatchUp(t.Context()) {
			t.Fatalf("the export worked with room for %d files", left)
		}
		wantMetric(t, failing, "export_failing", 1)

		catchUp(t, followerOf(dir, appendSegment(t, dir, batches[2]), folder(out)))
		wantExported(t, out, batches...)
	}
}

func TestSegmentsThatGoBeforeTheirExportCountAsAGap(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	exported, kept := batchOf("leaf", 1, 0, 100), batchOf("leaf", 1, 200, 100)
	catchUp(t, followerOf(dir, appendSegment(t, dir, exported), folder(out)))
	appendSegment(t, dir, batchOf("leaf", 1, 100, 100))
	end := appendSegment(t, dir, kept)
	check(t, os.Remove(filepath.Join(dir, "000000000001.rts")))
	check(t, os.Remove(filepath.Join(dir, "000000000002.rts")))

	f := followerOf(dir, end, folder(out))
	catchUp(t, f)
	wantExported(t, out, exported, kept)
	wantMetric(t, f, "export_gaps_total", 1)
}
