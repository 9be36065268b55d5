package collector

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestOpenAndCloseAreSafeToRetry(t *testing.T) {
	f := start(t, Config{})
	s := f.mustOpen("a")
	if s.Target.VA%(4<<30) != 0 || s.Target.Slots != 8192 || s.Target.Epoch == 0 {
		t.Errorf("the target is %+v", s.Target)
	}
	again := f.mustOpen("a")
	if again != s {
		t.Errorf("opening again gave %+v, not %+v", again, s)
	}

	f.send(s, 0, 10)
	first := f.mustClose(s, new(uint64(12)))
	if !first.Exact || first.Collected != 10 || first.Lost != 2 {
		t.Errorf("the ledger is %+v", first)
	}
	second := f.mustClose(s, nil)
	if !reflect.DeepEqual(first, second) {
		t.Errorf("closing again gave %+v, not %+v", second, first)
	}
}

func TestManyStreamsKeepTheirOwnBooks(t *testing.T) {
	const rounds = 10
	f := start(t, Config{Readers: 2})
	var streams []Grant
	for i := range 64 {
		streams = append(streams, f.mustOpen(fmt.Sprint("switch ", i)))
	}
	for round := range rounds {
		for i, s := range streams {
			f.send(s, round*i, i)
		}
	}
	for i, s := range streams {
		l := f.mustClose(s, nil)
		if l.Collected != uint64(rounds*i) || l.Lost != 0 || l.Exact {
			t.Errorf("stream %d: %+v", i, l)
		}
	}
}

func TestAStreamPastMaxMemoryIsRefusedAndTheOthersGoOn(t *testing.T) {
	f := start(t, Config{MaxMemory: 5 << 19})
	a := f.mustOpen("a")
	f.mustOpen("b")
	_, err := f.OpenStream(t.Context(), request("c"))
	testkit.Says(t, err, "2 rings hold 2MiB", "another of 1MiB", "--max-memory 2.5MiB")

	f.send(a, 0, 5)
	l := f.mustClose(a, nil)
	if l.Collected != 5 {
		t.Errorf("an open stream collected %d of 5 records", l.Collected)
	}
	f.mustOpen("c")
}

func TestAnAbandonedStreamIsReaped(t *testing.T) {
	f := start(t, Config{ReapAfter: 50 * time.Millisecond})
	f.mustOpen("a")
	testkit.Eventually(t, func() error {
		s := f.Status(0).Streams[0]
		if s.State != books.Settled || s.Ledger.Exact {
			return fmt.Errorf("the stream is %+v", s)
		}
		return nil
	})
}
