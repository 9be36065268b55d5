// Package recovery closes the books that an earlier collector left open.
//
// A collector that is killed leaves a checkpoint, a history that has gone on a
// little past it, and perhaps ring files. Each step here can be repeated after
// another kill, since the history itself says how far each stream has come.
package recovery

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/collector/ringfile"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"
)

// Config says where an earlier collector may have left something.
type Config struct {
	Checkpoint *CheckpointFile
	// History is the writer of HistoryDir, or nil if records are not kept.
	History    *store.HistoryWriter
	HistoryDir string
	// RingDir is empty if rings are in memory.
	RingDir string
	Log     *slog.Logger
}

// Recovery is the work of closing one earlier collector's books.
type Recovery struct {
	config Config
	// end and rings are the end of the history and the ring files, as that collector left them.
	end     store.Position
	rings   []string
	orphans map[uint32]*orphan // by epoch

	// gaps and ledgers are what that collector could not write to a segment.
	gaps    []store.Batch
	ledgers []store.ClosedStream
}

// Prepare notes what the earlier collector left. Call it before any new stream adds to the history or makes a ring file.
func Prepare(config Config) *Recovery {
	r := &Recovery{config: config, rings: ringfile.Unretired(config.RingDir), orphans: map[uint32]*orphan{}}
	if config.History != nil {
		history, err := store.OpenHistory(config.HistoryDir)
		if err == nil {
			r.gaps, r.ledgers, _ = history.Unwritten() // the writer has just read it, and has reported what matters
		}
		r.end, _ = config.History.Written()
	}
	return r
}

// Run rebuilds the books, and calls keep with each stream that ended with an earlier
// collector, in the state AwaitingCount or SourceUnknown. It logs what it cannot read,
// and goes on. It may run beside new streams, so that a large ring delays none.
func (r *Recovery) Run(keep func(books.Stream)) {
	saved, err := r.config.Checkpoint.load()
	if err != nil {
		r.config.Log.Warn("the last collector's checkpoint is damaged, so its books are rebuilt from the records", "error", err)
	}
	for _, s := range saved.Streams {
		r.orphans[s.Target.Epoch] = savedOrphan(s, saved.Stored[s.Target.Epoch])
	}

	if r.mustReadHistory() {
		err = r.readHistory(saved.Written) // which makes up for a damaged checkpoint
	}
	for _, path := range r.rings {
		err = errors.Join(err, r.readRing(path))
	}
	if err != nil {
		r.config.Log.Error("cannot recover all that the last collector left", "error", err)
	}

	oldestFirst := func(a, b *orphan) int { return a.stream.Opened.Compare(b.stream.Opened) }
	for _, o := range slices.SortedFunc(maps.Values(r.orphans), oldestFirst) {
		s := o.finish(r.config.History)
		if o.hasLedger && (!o.saved || s.State == books.Settled) {
			continue
		}
		keep(s)
		if o.hasLedger {
			continue
		}
		r.config.Log.Warn("closed a stream that the last collector left open",
			"switch", s.Source.Switch, "epoch", names.Epoch(s.Target.Epoch), "collected", s.Ledger.Collected)
	}
}

// mustReadHistory reports whether the history may hold records of a stream that was never closed.
func (r *Recovery) mustReadHistory() bool {
	if r.config.History == nil {
		return false
	}
	return r.config.Checkpoint.exists() || len(r.rings)+len(r.gaps) > 0 || r.historyEndsInRecords()
}

// historyEndsInRecords is the sign of a collector that was killed before its first
// checkpoint. After a clean stop, the history ends in a ledger.
func (r *Recovery) historyEndsInRecords() (inRecords bool) {
	if r.end.Segment <= 1 {
		return false
	}
	history, err := store.OpenHistory(r.config.HistoryDir)
	if err != nil {
		return false
	}
	lastSegment := store.Selection{After: store.Position{Segment: r.end.Segment - 1}, Until: r.end}
	_ = history.Blocks(lastSegment, func(b store.Block) error { // readHistory reports any damage
		inRecords = b.Len() > 0
		return nil
	})
	return inRecords
}

// readHistory books what the history got after the checkpoint.
func (r *Recovery) readHistory(after store.Position) error {
	history, err := store.OpenHistory(r.config.HistoryDir)
	if err != nil {
		return err
	}
	history.Damage = func(e *store.DamageError) { r.config.Log.Warn("the history has a damaged part", "error", e) }

	var buffer store.BlockBuffer
	err = history.Blocks(store.Selection{After: after, Until: r.end}, func(block store.Block) error {
		batches, readErr := block.Read(&buffer)
		for i := range batches {
			r.orphanOf(&batches[i]).book(&batches[i])
		}
		closed, ledgerErr := block.Ledger()
		if closed != nil {
			r.takeLedger(closed)
		}
		return errors.Join(readErr, ledgerErr)
	})

	for i := range r.gaps {
		r.orphanOf(&r.gaps[i]).book(&r.gaps[i])
	}
	for i := range r.ledgers {
		r.takeLedger(&r.ledgers[i])
	}
	return err
}

func (r *Recovery) takeLedger(l *store.ClosedStream) {
	o := r.orphans[l.Epoch]
	if o == nil || !o.saved {
		delete(r.orphans, l.Epoch) // if a controller still brings its count, Adopt finds the ledger
	} else if l.Sent >= o.stored.Next {
		o.takeLedger(l)
	}
}

// orphanOfRing is orphanOf for a ring's first batch. The history may know the stream
// from before the checkpoint, if its file could not be retired when it closed.
func (r *Recovery) orphanOfRing(first *store.Batch) (*orphan, error) {
	if r.orphans[first.Epoch] != nil || r.config.History == nil {
		return r.orphanOf(first), nil
	}
	from, _ := first.GapSpan()
	found, err := findTrace(context.Background(), r.config.HistoryDir, first.Epoch, time.Unix(0, from))
	if err != nil {
		return nil, err
	}
	o := r.orphanOf(first)
	if found.ledger != nil {
		o.takeLedger(found.ledger)
	} else {
		o.book(&store.Batch{First: found.next, Clock: store.Clock{Wall: found.at}, Gap: store.Gap{Skipped: found.next}})
	}
	return o, nil
}

// readRing books and stores the records of a ring file that the history lacks, and retires the file.
func (r *Recovery) readRing(path string) error {
	const flushEvery = 32 << 10 // records; well within the history's queue

	ring, err := store.OpenRing(path)
	if err != nil {
		return err
	}
	history := r.config.History
	var o *orphan
	var recovered, flushed int
	warn := func(text string) {
		r.config.Log.Warn(text, "switch", ring.Switch(), "epoch", names.Epoch(ring.Epoch()))
	}
	store.NewReader(ring, store.ReaderOptions{Estimate: &store.EstimateOptions{Warn: warn}}).Finish(time.Now(), func(whole *store.Batch) {
		if o == nil && err == nil {
			o, err = r.orphanOfRing(whole)
		}
		if err != nil {
			return
		}
		batch, found := o.unstoredPart(whole)
		if !found {
			return
		}
		o.book(&batch)
		if history == nil {
			return
		}
		history.Append(&batch)
		recovered += batch.Len()
		if recovered >= flushed+flushEvery {
			history.Flush()
			flushed = recovered
		}
	})
	if err := errors.Join(err, ring.Err()); err != nil {
		return errors.Join(err, ring.Close())
	}
	if history != nil {
		history.Flush()
		r.config.Log.Info("recovered a ring's records", "switch", ring.Switch(), "epoch", names.Epoch(ring.Epoch()), "records", recovered)
	}

	closeErr := ring.Close()
	return errors.Join(closeErr, ringfile.Retire(path, ring.Switch()))
}

// orphanOf returns the stream that a batch belongs to. It adds one if the checkpoint did not have it.
func (r *Recovery) orphanOf(b *store.Batch) *orphan {
	if r.orphans[b.Epoch] == nil {
		r.orphans[b.Epoch] = foundOrphan(b)
	}
	return r.orphans[b.Epoch]
}
