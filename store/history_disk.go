package store

import (
	"encoding/json"
	"time"
)

// This file is the goroutine that writes a HistoryWriter's blocks to the disk.

// run is the writing goroutine. It ends when Close closes w.work.
func (w *HistoryWriter) run() {
	defer close(w.done)
	defer w.segments.close()
	flush := time.NewTicker(flushInterval)
	defer flush.Stop()
	prune := time.NewTicker(max(w.segments.ageLimit()/8, flushInterval))
	defer prune.Stop()

	for {
		select {
		case job, ok := <-w.work:
			if !ok {
				return
			}
			job()
		case <-flush.C:
			// An Append that holds mu may be waiting for this goroutine.
			if w.mu.TryLock() {
				w.queueFilling()
				w.mu.Unlock()
			}
			w.segments.tick()
		case <-prune.C:
			w.segments.prune()
		}
	}
}

// writeQueued writes a block from the queue once it is prepared, and frees it.
func (w *HistoryWriter) writeQueued(b *pendingBlock) {
	b.prepared.Wait()
	w.writeBlock(b)
	b.runs = b.runs[:0]
	b.records = b.records[:0]
	w.free <- b
}

// writeBlock writes one block of records, with the gaps left by earlier ones that could not be stored.
func (w *HistoryWriter) writeBlock(b *pendingBlock) {
	gapStart := w.attachUnwrittenGaps(b.runs)
	h := blockHeader{
		kind:    kindRecords,
		records: uint32(len(b.records) / RecordSize),
		from:    min(b.from, gapStart),
		to:      b.to,
	}
	data := b.records
	if len(b.encoded) > 0 && len(b.encoded) < len(data) {
		h.encoding = encodingColumns
		data = b.encoded
	}
	w.desc = appendRuns(w.desc[:0], b.runs, w.named)

	err := w.segments.append(h, w.desc, data)
	if err == nil {
		w.countStored(b.runs)
	} else {
		for i := range b.runs {
			w.countUnstored(&b.runs[i])
		}
	}
	w.setFailure(err)
}

// writeLastGap writes a closing stream's unwritten gap, if it has one, since no records will follow to carry it.
func (w *HistoryWriter) writeLastGap(s *ClosedStream) {
	w.progressMu.Lock()
	p := w.progress[s.Epoch]
	w.progressMu.Unlock()
	if p == nil || !p.hasUnwrittenGap() {
		return
	}

	empty := Batch{Switch: s.Switch, Epoch: s.Epoch, First: s.Sent, Clock: Clock{Wall: s.Closed.UnixNano()}}
	b := &pendingBlock{runs: []Batch{empty}}
	w.prepare(b, false)
	w.writeBlock(b)
}

func (w *HistoryWriter) writeLedger(s *ClosedStream) error {
	desc, err := json.Marshal(s)
	if err != nil {
		return err
	}
	h := blockHeader{kind: kindLedger, from: s.Opened.UnixNano(), to: s.Closed.UnixNano()}
	return w.segments.append(h, desc, nil)
}
