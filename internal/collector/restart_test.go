package collector

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/collector/recovery"
	"github.com/ringtap/ringtap/internal/collector/ringfile"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

func TestARingIsRecoveredOnce(t *testing.T) {
	t.Run("killed before a checkpoint", func(t *testing.T) { testRingRecovery(t, false) })
	t.Run("killed after a checkpoint", func(t *testing.T) { testRingRecovery(t, true) })
}

func testRingRecovery(t *testing.T, checkpointed bool) {
	live := t.TempDir()
	f := start(t, Config{HistoryDir: live, RingDir: filepath.Join(live, "rings")})
	<-f.recovered
	s := f.mustOpen("a")
	f.send(s, 0, 100)
	f.ReadUpTo(map[uint32]uint64{s.Target.Epoch: 100})
	f.history.Flush()
	if checkpointed {
		testkit.Eventually(t, func() error {
			text, _ := os.ReadFile(filepath.Join(live, recovery.CheckpointName))
			if !bytes.Contains(text, []byte(`"taken":100`)) {
				return fmt.Errorf("the checkpoint is %s", text)
			}
			return nil
		})
	}

	// A copy of a live collector's directory is what a kill leaves. Its ring has gone on past its history.
	left := t.TempDir()
	leftRings := filepath.Join(left, "rings")
	check(t, os.CopyFS(left, os.DirFS(live)))
	f.send(s, 105, 95)
	f.link.Flush()
	ring, err := os.ReadFile(f.openStreams()[0].ringPath)
	check(t, err)

	for range 2 { // the second time as if the first had been killed before it retired the file
		check(t, os.WriteFile(ringfile.Path(leftRings, "a", 0, s.Target.Epoch), ring, 0o600))
		next := start(t, Config{HistoryDir: left, RingDir: leftRings})
		check(t, next.Close())

		got := readHistory(t, left)
		if got.records["a"] != 195 || got.gap != (store.Gap{Lost: 5}) || len(got.ledgers) != 1 {
			t.Fatalf("the history has %+v", got)
		}
		l := got.ledgers[0]
		if l.Exact || l.Collected != 195 || !slices.Equal(l.Missing, []store.Range{{100, 104}}) {
			t.Fatalf("the ledger is %+v", l)
		}
		cutLedger(t, left)
		check(t, os.RemoveAll(filepath.Join(left, recovery.CheckpointName)))
	}
}

// cutLedger ends a history's last segment after its records.
func cutLedger(t *testing.T, dir string) {
	h, err := store.OpenHistory(dir)
	check(t, err)
	var size int64
	check(t, h.Blocks(store.Selection{}, func(b store.Block) error {
		if b.Len() > 0 {
			size = b.End().Offset
		}
		return nil
	}))
	segments, err := filepath.Glob(filepath.Join(dir, "*.rts"))
	check(t, err)
	check(t, os.Truncate(segments[len(segments)-1], size))
}

// The request's source has QP 0, which is a number like any other.
func TestTheNextCollectorBooksTheFinalCountOnce(t *testing.T) {
	config := Config{HistoryDir: t.TempDir()}
	first := start(t, config)
	s := first.mustOpen("a")
	first.send(s, 0, 40)
	check(t, first.Close())

	next := start(t, config)
	<-next.recovered
	answer, err := next.SyncSwitch(SyncRequest{Switch: "a"})
	check(t, err)
	listed := answer.Streams
	if len(listed) != 1 || listed[0].State != books.AwaitingCount {
		t.Fatalf("a controller is shown %+v", listed)
	}
	for _, finalSent := range []uint64{100, 500} { // the second comes too late to count
		closed, err := next.CloseStream(t.Context(), CloseRequest{Epoch: s.Target.Epoch, FinalSent: &finalSent, LastSeen: &listed[0]})
		check(t, err)
		if closed.State != books.Settled || closed.Ledger.Collected != 40 || closed.Ledger.Lost != 60 {
			t.Errorf("with a count of %d, the stream is %+v", finalSent, closed)
		}
	}
}
