package export

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringtap/ringtap/internal/dev/testkit"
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
	wantUnstored(t, out, 100)
}

func TestOnlyACappedHistoryIsToldToRaiseItsCaps(t *testing.T) {
	for _, capped := range []bool{false, true} {
		dir, out := t.TempDir(), t.TempDir()
		appendSegment(t, dir, batchOf("leaf", 1, 0, 100))
		appendSegment(t, dir, batchOf("leaf", 1, 100, 100))
		f := followerOf(dir, appendSegment(t, dir, batchOf("leaf", 1, 200, 100)), folder(out))
		removeSegment(t, dir, 2)
		var log strings.Builder
		f.Log = slog.New(slog.NewTextHandler(&log, nil))
		f.Capped = capped
		catchUp(t, f)
		if !strings.Contains(log.String(), "were removed") || strings.Contains(log.String(), "--store-max-size") != capped {
			t.Errorf("with a cap: %v, the log is %q", capped, log.String())
		}
	}
}

func wantUnstored(t *testing.T, out string, want int64) {
	t.Helper()
	var got int64
	for _, gap := range readTable[gapRow](t, out, "gaps") {
		got += gap.Unstored
	}
	if got != want {
		t.Errorf("the gaps have %d unstored, want %d", got, want)
	}
}

func removeSegment(t *testing.T, dir string, number int) {
	t.Helper()
	check(t, os.Remove(filepath.Join(dir, fmt.Sprintf("%012d.rts", number))))
}

func TestACapThatComesBeforeTheFirstExportCountsAsAGap(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	end := appendSegment(t, dir, batchOf("leaf", 1, 0, 100))
	if followerOf(dir, end, &failingPlace{Place: folder(out)}).CatchUp(t.Context()) {
		t.Fatal("the export worked while its place was down")
	}
	kept := batchOf("leaf", 1, 100, 50)
	f := followerOf(dir, appendSegment(t, dir, kept), folder(out))
	removeSegment(t, dir, 1)

	catchUp(t, f)
	wantExported(t, out, kept)
	wantUnstored(t, out, 100)
	wantMetric(t, f, "export_gaps_total", 1)
}

func TestWhatWentBeforeAnExportBeganIsNoGap(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	appendSegment(t, dir, batchOf("leaf", 1, 0, 100))
	f := followerOf(dir, appendSegment(t, dir, batchOf("leaf", 1, 100, 50)), folder(out))
	removeSegment(t, dir, 1)
	catchUp(t, f)
	wantUnstored(t, out, 0)
	wantMetric(t, f, "export_gaps_total", 0)
}

func TestACapBetweenTwoTriesOfAStepMakesNoDuplicates(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	appendSegment(t, dir, batchOf("leaf", 1, 0, 100))
	kept := []*store.Batch{batchOf("spine", 2, 0, 100), batchOf("leaf", 1, 100, 100)}
	end := appendSegment(t, dir, kept...)

	// The first try writes all its files, and is killed before it can note that.
	f := followerOf(dir, end, folder(out))
	check(t, f.resume(t.Context()))
	check(t, f.planStep(end))
	_, err := f.exportStep(t.Context(), *f.progress)
	check(t, err)
	removeSegment(t, dir, 1)

	catchUp(t, followerOf(dir, end, folder(out)))
	wantExported(t, out, kept...)
	wantUnstored(t, out, 100)
}

func TestAStepWhoseSegmentIsDeletedBetweenTwoTriesMakesNoDuplicates(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	write := func(b *store.Batch) store.Position {
		w.Append(b)
		w.Flush()
		end, _ := w.Written()
		return end
	}
	first := batchOf("leaf", 1, 0, 100)
	catchUp(t, followerOf(dir, write(first), folder(out)))
	end := write(batchOf("leaf", 1, 100, 100))
	check(t, w.Close())

	// The first try writes all its files, and cannot note that.
	f := followerOf(dir, end, folder(out))
	check(t, f.resume(t.Context()))
	check(t, f.planStep(end))
	_, err = f.exportStep(t.Context(), *f.progress)
	check(t, err)
	removeSegment(t, dir, 1)

	last := batchOf("leaf", 1, 200, 100)
	catchUp(t, followerOf(dir, appendSegment(t, dir, last), folder(out)))
	wantExported(t, out, first, last)
	wantUnstored(t, out, 100)
}

func TestAnExportGoesOnAfterEverySegmentHasGone(t *testing.T) {
	for _, renumbered := range []bool{false, true} {
		dir, out := t.TempDir(), t.TempDir()
		batches := []*store.Batch{batchOf("leaf", 1, 0, 10), batchOf("leaf", 1, 10, 10), batchOf("leaf", 1, 20, 10)}
		appendSegment(t, dir, batches[0])
		catchUp(t, followerOf(dir, appendSegment(t, dir, batches[1]), folder(out)))
		removeSegment(t, dir, 1)
		removeSegment(t, dir, 2)
		if renumbered { // an earlier version left no mark
			check(t, os.Remove(filepath.Join(dir, "000000000002.newest")))
		}

		start := appendSegment(t, dir)
		f := followerOf(dir, appendSegment(t, dir, batches[2]), folder(out))
		f.Start = start
		catchUp(t, f)
		wantExported(t, out, batches...)
		wantMetric(t, f, "export_gaps_total", 0)
	}
}

func TestAnExportWaitsOutTooManyOpenFiles(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	batch := batchOf("leaf", 1, 0, 100)
	end := appendSegment(t, dir, batch)
	f := followerOf(dir, end, folder(out))
	check(t, f.resume(t.Context()))
	check(t, f.planStep(end))

	allow := testkit.ForbidOpening(t)
	worked := f.CatchUp(t.Context())
	allow()
	if worked {
		t.Fatal("the export worked with no file")
	}
	catchUp(t, f)
	wantExported(t, out, batch)
	wantUnstored(t, out, 0)
	wantMetric(t, f, "export_failing", 0)
}

func FuzzProgress(f *testing.F) {
	f.Add(`{"place":"x","done":{"segment":1,"offset":16},"planned":{"segment":1,"offset":999},"claimed":true,"seeded":true}`)
	f.Add(`{"streams":{"1":null,"2":{"switch":"leaf","next":5,"at_ns":-1}},"renumbered":2}`)
	f.Add(`{"done":{"segment":9},"planned":{"segment":1}}`)
	f.Add(`{"done"`)
	f.Fuzz(func(t *testing.T, text string) {
		dir, out := t.TempDir(), t.TempDir()
		follower := followerOf(dir, appendSegment(t, dir, batchOf("leaf", 1, 0, 3)), folder(out))
		check(t, os.WriteFile(progressPath(dir, follower.Place), []byte(text), 0o600))
		err := follower.exportUpTo(t.Context(), follower.End())
		if err != nil && !strings.Contains(err.Error(), "is damaged: remove it") {
			t.Fatal(err)
		}
	})
}
