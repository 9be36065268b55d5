package store

import (
	"fmt"
	"time"
)

// This file is the goroutine that writes a HistoryWriter's blocks to the disk.

// run is the writing goroutine. It ends when Close closes w.work.
func (w *HistoryWriter) run() {
	defer close(w.done)
	flush := time.NewTicker(flushInterval)
	defer flush.Stop()
	prune := time.NewTicker(max(w.segments.ageLimit()/8, flushInterval))
	defer prune.Stop()

	for {
		select {
		case job, ok := <-w.work:
			if !ok {
				w.finish()
				return
			}
			job()
		case <-flush.C:
			w.tick()
		case <-prune.C:
			w.segments.prune()
		}
	}
}

// tick does the work that is due by the clock.
func (w *HistoryWriter) tick() {
	// An Append that holds mu may be waiting for this goroutine.
	if w.mu.TryLock() {
		w.queueFilling()
		if len(w.work) == 0 {
			w.keepGaps(w.takeRefused()) // no block is queued that comes before them
		}
		w.mu.Unlock()
	}
	w.checkFiles()
	w.writeBooks()
	w.segments.tick()
	if w.unwritten.empty() {
		w.health.probeIfDue(w.segments.dir, &w.segments.background)
	}
}

func (w *HistoryWriter) finish() {
	w.mu.Lock()
	w.keepGaps(w.takeRefused())
	w.mu.Unlock()
	w.checkFiles()
	w.writeBooks()
	w.segments.close()
	w.releaseUnwritten()
}

// checkFiles notices that the lock file or the current segment has been deleted or cut, and starts afresh.
func (w *HistoryWriter) checkFiles() {
	current := w.segments.current
	if current != nil && isGone(current.file) {
		const problem = "%s was deleted while it was being written, and its records count as unstored"
		w.health.lose(fmt.Errorf(problem, current.file.Name()))
		w.takeBackSegment()
		w.segments.finishCurrent()
	}
	w.checkLength()
	if !isGone(w.lock.file) {
		w.segments.lockedOut = nil // the directory may have been moved away and back
		return
	}

	w.segments.lockedOut = w.lock.retake()
	if w.segments.lockedOut != nil {
		w.segments.finishCurrent()
		w.health.lose(w.segments.lockedOut)
		return
	}
	w.health.lose(fmt.Errorf("%s was deleted, and has been made again", w.lock.file.Name()))
	w.unwritten.saved = nil
	if err := w.segments.catchUp(); err != nil {
		w.health.fail(err)
	}
}

// checkLength leaves a current segment that has been cut short. It must come before a write, which would hide the cut.
func (w *HistoryWriter) checkLength() {
	current := w.segments.current
	if current == nil {
		return
	}
	isCut, hasBlock := current.remains()
	if !isCut {
		return
	}
	problem := "%s was cut short while it was being written, and the records that it lost count as removed"
	if !hasBlock {
		problem = "%s was emptied while it was being written, and its records count as unstored"
		w.takeBackSegment()
	}
	w.health.lose(fmt.Errorf(problem, current.file.Name()))
	w.segments.abandonCurrent()
}

// keepGaps adds to the unwritten gaps.
func (w *HistoryWriter) keepGaps(gaps []Batch) {
	for i := range gaps {
		w.unwritten.gaps.absorb(&gaps[i])
	}
}

// writeQueued writes a block from the queue once it is encoded, and frees it.
func (w *HistoryWriter) writeQueued(b *pendingBlock) {
	encoded := <-b.encoded
	w.keepGaps(b.refusedBefore)
	if len(encoded.runs) > 0 {
		w.writeBlock(encoded)
	}
	w.memory.free(encoded)
}

// writeBlock writes one block of records, with the gaps left by earlier ones that could not be stored.
func (w *HistoryWriter) writeBlock(b *encodedBlock) {
	w.checkLength()
	for i := range b.runs {
		run := &b.runs[i]
		gap := w.unwritten.gaps[run.Epoch]
		if gap == nil {
			continue
		}
		delete(w.unwritten.gaps, run.Epoch)
		run.Gap.Add(gap.Gap)
		if gap.Gap.Missed() > 0 {
			run.GapStart = gap.GapStart
			b.header.from = min(b.header.from, gap.GapStart)
		}
	}

	w.trackStreams(b.runs)
	if err := w.appendBlock(b); err != nil {
		for i := range b.runs {
			w.countUnstored(b.runs[i].Epoch, b.runs[i].count)
			w.unwritten.gaps.absorb(new(b.runs[i].asGap()))
		}
		w.health.fail(err)
		return
	}
	w.countStored(b.runs)
	w.health.wroteRecords()
}

// appendBlock gives a block to the current segment and its summary.
func (w *HistoryWriter) appendBlock(b *encodedBlock) error {
	w.desc = b.appendDescription(w.desc[:0])
	if err := w.segments.append(b.header, w.desc, b.data()); err != nil {
		return err
	}
	w.segments.current.summary.add(b)
	return nil
}
