package recovery

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// releasedDir has a checkpoint that the collector of commit 56632b2 wrote. Never write it again with a later one.
// Switch core's stream ended with an earlier collector, after 40 records.
// Switch edge's stream is open, and has records 0 to 199 but for 100 to 104.
const releasedDir = "testdata/released"

func TestTheReleasedCheckpointIsRecovered(t *testing.T) {
	var streams []books.Stream
	config := Config{Checkpoint: NewCheckpointFile(releasedDir), Log: slog.New(slog.DiscardHandler)}
	Prepare(config).Run(func(s books.Stream) { streams = append(streams, s) })
	if len(streams) != 2 {
		t.Fatalf("it recovered %+v", streams)
	}
	for _, s := range streams {
		if s.State != books.AwaitingCount || s.Ledger.Exact {
			t.Errorf("%s is in state %d, with exact %v", s.Source.Switch, s.State, s.Ledger.Exact)
		}
	}

	core, edge := streams[0], streams[1]
	if core.Source.Switch != "core" || core.Ledger.Collected != 40 {
		t.Errorf("the first stream is %+v", core)
	}
	wantSource := books.Source{
		Switch:      "edge",
		Form:        roce.V2IPv4,
		Transport:   roce.UC,
		MAC:         "02:00:00:00:00:01",
		Address:     "192.0.2.1",
		QP:          259,
		Lane:        1,
		CounterCell: 3,
		CounterBase: 7000,
	}
	if edge.Source != wantSource {
		t.Errorf("the second stream's source is %+v", edge.Source)
	}
	l := edge.Ledger
	if l.Sent != 200 || l.Collected != 195 || !slices.Equal(l.Missing, []store.Range{{100, 104}}) {
		t.Errorf("the second stream's ledger is %+v", l)
	}
}

// So no field is dropped on the way in, and the released collector can read what this one writes.
func TestTheReleasedCheckpointIsSavedAsItWas(t *testing.T) {
	released := NewCheckpointFile(releasedDir)
	checkpoint, err := released.load()
	testkit.Check(t, err)

	dir := t.TempDir()
	testkit.Check(t, NewCheckpointFile(dir).Save(checkpoint))
	saved, err := os.ReadFile(filepath.Join(dir, CheckpointName))
	testkit.Check(t, err)
	if string(saved) != string(released.content) {
		t.Errorf("it saved\n%s\nin place of\n%s", saved, released.content)
	}
}

func FuzzCheckpoint(f *testing.F) {
	released, err := os.ReadFile(filepath.Join(releasedDir, CheckpointName))
	testkit.Check(f, err)
	f.Add(released)
	f.Add([]byte(`{"streams":[{"stream":{}},null]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		checkpoint, err := decodeCheckpoint(text)
		if err != nil {
			return
		}
		saved, err := checkpoint.encode()
		testkit.Check(t, err)
		again, err := decodeCheckpoint(saved)
		if err != nil || len(again.Streams) != len(checkpoint.Streams) || again.Written != checkpoint.Written {
			t.Fatalf("%s was saved as %s: %v", text, saved, err)
		}
	})
}
