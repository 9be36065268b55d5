package recovery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/store"
)

// clockSlack is how much earlier than its stream's opening a record's time may be.
const clockSlack = time.Minute

// trace is the last that a history has of a stream. The zero value is nothing.
type trace struct {
	ledger *store.ClosedStream
	// next is the number after the last that is accounted for, and at is no later than its time.
	next uint64
	at   int64
}

// findTrace searches a history backwards for a stream that opened at a time.
func findTrace(ctx context.Context, dir string, epoch uint32, opened time.Time) (trace, error) {
	history, err := store.OpenHistory(dir)
	if err != nil {
		return trace{}, err
	}
	history.Damage = func(*store.DamageError) {} // every answer reports it
	found, ok, err := traceInUnwritten(history, epoch)
	if ok || err != nil {
		return found, err
	}

	var blocks []store.Block
	err = history.Blocks(store.Selection{From: opened.Add(-clockSlack)}, func(b store.Block) error {
		blocks = append(blocks, b)
		return nil
	})
	if err != nil {
		return trace{}, err
	}
	var buffer store.BlockBuffer
	for _, b := range slices.Backward(blocks) {
		found, ok, err := traceInBlock(b, epoch, &buffer)
		if err := errors.Join(unlessDamage(err), ctx.Err()); err != nil {
			return trace{}, err
		}
		if ok {
			return found, nil
		}
	}
	return trace{}, nil
}

func traceInUnwritten(history *store.History, epoch uint32) (found trace, ok bool, err error) {
	gaps, ledgers, err := history.Unwritten()
	for _, ledger := range slices.Backward(ledgers) {
		if ledger.Epoch == epoch {
			return trace{ledger: &ledger}, true, nil
		}
	}
	for _, gap := range gaps {
		if gap.Epoch == epoch {
			return trace{next: gap.First, at: gap.Clock.Wall}, true, nil
		}
	}
	return trace{}, false, unlessDamage(err)
}

func traceInBlock(b store.Block, epoch uint32, buffer *store.BlockBuffer) (found trace, ok bool, err error) {
	if b.HasLedger() {
		ledger, err := b.Ledger()
		return trace{ledger: ledger}, ledger != nil && ledger.Epoch == epoch, err
	}
	runs, err := b.Runs(buffer)
	from, _ := b.Span()
	for _, run := range slices.Backward(runs) {
		if run.Epoch == epoch {
			return trace{next: run.End, at: from.UnixNano()}, true, nil
		}
	}
	return trace{}, false, err
}

func unlessDamage(err error) error {
	_, isDamage := errors.AsType[*store.DamageError](err)
	if isDamage {
		return nil
	}
	return err
}

// Adopt takes a stream that only a controller remembers, and makes its books agree with the history,
// which knows better. Afterwards the history accounts for all that the stream's ledger has.
func Adopt(ctx context.Context, seen books.Stream, history *store.HistoryWriter, dir string) (books.Stream, error) {
	found, err := findTrace(ctx, dir, seen.Target.Epoch, seen.Opened)
	if err != nil {
		return books.Stream{}, err
	}
	seen.State = books.AwaitingCount
	o := &orphan{stream: seen}
	if found.ledger != nil {
		o.takeLedger(found.ledger)
		return o.stream, nil
	}

	ledger := &o.stream.Ledger
	notInHistory := ledger.Unstored + ledger.Booked() - min(ledger.Booked(), found.next)
	if found.next > ledger.Booked() {
		ledger.Add(&store.Batch{First: found.next, Gap: store.Gap{Skipped: found.next}}) // which counts them as collected
	}
	o.stored = store.Stored{Next: found.next, Taken: ledger.Collected - min(ledger.Collected, notInHistory), Last: found.at}
	return o.finish(history), nil
}
