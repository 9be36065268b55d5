package collector

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/collector/recovery"
	"github.com/ringtap/ringtap/internal/collector/ringfile"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

func (f fixture) sync(name string, s Grant, sent uint64) books.Stream {
	answer, err := f.SyncSwitch(SyncRequest{Switch: name, Sent: map[uint32]uint64{s.Target.Epoch: sent}})
	if err != nil || len(answer.Streams) != 1 {
		f.Errorf("SyncSwitch gave %+v and %v", answer, err)
		return books.Stream{}
	}
	return answer.Streams[0]
}

func TestTheBooksDoNotWaitForAReaderThatIsHeldUp(t *testing.T) {
	for _, heldUpIn := range []string{"a turn", "a close"} {
		t.Run(heldUpIn, func(t *testing.T) {
			t.Parallel()
			testAHeldUpReader(t, heldUpIn == "a close")
		})
	}
}

func testAHeldUpReader(t *testing.T, closing bool) {
	var hold atomic.Bool
	heldUp := make(chan struct{})
	resume := make(chan struct{})
	f := start(t, Config{Observe: func(*store.Batch) {
		if hold.CompareAndSwap(true, false) {
			close(heldUp)
			<-resume
		}
	}})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	s := f.mustOpen("a")
	f.send(s, 5, 5)
	f.ReadUpTo(map[uint32]uint64{s.Target.Epoch: 10})

	hold.Store(true)
	stream := f.openStreams()[0]
	if closing {
		stream.loop.remove(stream) // so that the close finds records to read
	}
	f.send(s, 10, 10)
	if closing {
		go f.drainAndFinish(stream, new(uint64(30)))
	}
	<-heldUp

	var synced, listed books.Ledger
	testkit.Returns(t, "SyncSwitch", func() { synced = f.sync("a", s, 30).Ledger })
	testkit.Returns(t, "Status", func() { listed = f.Status(10).Streams[0].Ledger })
	testkit.Returns(t, "Totals", func() { f.Totals() })
	for _, l := range []books.Ledger{synced, listed} {
		if l.Sent != 30 || l.Collected != 5 || l.Lost != 5 || l.Pending != 20 || !l.MissingTruncated {
			t.Errorf("meanwhile the ledger is %+v", l)
		}
	}

	release()
	final := f.mustClose(s, new(uint64(30)))
	if !final.Exact || final.Collected != 15 || !slices.Equal(final.Missing, []store.Range{{0, 4}, {20, 29}}) {
		t.Errorf("the final ledger is %+v", final)
	}
}

// Cutting a file short gives its mapping the same signal as a disk that fails.
func TestARingFileThatFailsCostsOnlyItsStream(t *testing.T) {
	for _, framesGoOn := range []bool{true, false} {
		dir := t.TempDir()
		rings := t.TempDir()
		f := start(t, Config{HistoryDir: dir, RingDir: rings})
		failing := f.mustOpen("failing")
		healthy := f.mustOpen("healthy")
		f.send(failing, 0, 100)
		f.ReadUpTo(map[uint32]uint64{failing.Target.Epoch: 100})

		check(t, os.Truncate(ringfile.Path(rings, "failing", 0, failing.Target.Epoch), 0))
		if framesGoOn {
			f.send(failing, 100, 50)
		}
		f.send(healthy, 0, 200)
		testkit.Eventually(t, func() error {
			s := f.sync("failing", failing, 150)
			if s.State != books.Failed || !strings.Contains(s.Error, "I/O error") || s.Ledger.Lost != 50 {
				return fmt.Errorf("the stream is %+v", s)
			}
			return nil
		})

		l := f.mustClose(failing, new(uint64(160)))
		if !l.Exact || l.Collected != 100 || !slices.Equal(l.Missing, []store.Range{{100, 159}}) {
			t.Errorf("the failing stream's ledger is %+v", l)
		}
		f.mustClose(healthy, new(uint64(200)))
		got := readHistory(t, dir)
		if got.records["failing"] != 100 || got.records["healthy"] != 200 || got.gap != (store.Gap{Lost: 60}) {
			t.Errorf("the history has %+v", got)
		}
	}
}

func TestRecoveryOutlivesARingFileThatFails(t *testing.T) {
	const sent = 1000
	rings := t.TempDir()
	killed := start(t, Config{RingDir: rings})
	s := killed.mustOpen("a")
	killed.send(s, 0, sent)
	killed.link.Flush()
	left := filepath.Join(t.TempDir(), "rings")
	check(t, os.CopyFS(left, os.DirFS(rings)))
	path := ringfile.Path(left, "a", 0, s.Target.Epoch)

	// The history is asked about each record while the ring is being read, which is when the file is to fail.
	var log bytes.Buffer
	dir := t.TempDir()
	cutFile := func(string, *store.Record) bool { return os.Truncate(path, 0) == nil }
	history, err := store.CreateHistory(dir, store.HistoryOptions{Keep: cutFile})
	check(t, err)
	recovery.Prepare(recovery.Config{
		Checkpoint: recovery.NewCheckpointFile(dir),
		History:    history,
		HistoryDir: dir,
		RingDir:    left,
		Log:        slog.New(slog.NewTextHandler(&log, nil)),
	}).Run(func(books.Stream) {})
	check(t, history.Close())

	got := readHistory(t, dir)
	stored := uint64(got.records["a"])
	if stored == 0 || stored == sent || stored+got.gap.Missed() != sent || len(got.ledgers) != 1 || got.ledgers[0].Exact {
		t.Errorf("the history has %+v", got)
	}
	if !strings.Contains(log.String(), "I/O error") {
		t.Errorf("the log is:\n%s", &log)
	}
}
