package store

import "math"

// This file is what a HistoryWriter knows of each stream, and of its disk.

// Stored is how far a history has come with one stream.
type Stored struct {
	// Next is the number after the last record that it holds or accounts for.
	Next uint64 `json:"next"`
	// Taken counts the records that it holds, or left out by choice.
	Taken uint64 `json:"taken"`
}

// Add counts a batch of the stream that is in the history.
func (s *Stored) Add(b *Batch) {
	s.Next = max(s.Next, b.First+uint64(b.Len()))
	s.Taken += uint64(b.Len()) + b.Gap.Skipped
}

// streamProgress is what the writer has stored of one stream, and what it could not store.
type streamProgress struct {
	Stored
	unstored uint64

	// unwrittenGap counts the absent records that no block in the history shows yet. The
	// first batch that is stored from number gapFirst on will carry it.
	unwrittenGap Gap
	gapFirst     uint64
	gapStart     int64 // the wall time at which it began
}

func (p *streamProgress) hasUnwrittenGap() bool { return p.unwrittenGap != Gap{} }

// progressOf returns a stream's progress, which it adds if need be. The caller holds progressMu.
func (w *HistoryWriter) progressOf(epoch uint32) *streamProgress {
	if w.progress[epoch] == nil {
		w.progress[epoch] = new(streamProgress)
	}
	return w.progress[epoch]
}

// countUnstored counts a batch that will not be stored.
func (w *HistoryWriter) countUnstored(b *Batch) {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	p := w.progressOf(b.Epoch)
	if !p.hasUnwrittenGap() || b.First < p.gapFirst {
		p.gapFirst = b.First
		p.gapStart, _ = b.GapSpan()
	}
	p.unstored += uint64(b.Len())
	p.unwrittenGap.Add(b.Gap)
	p.unwrittenGap.Unstored += uint64(b.Len())
}

// attachUnwrittenGaps moves each stream's unwritten gap to the first of runs that follows it.
// It returns when the earliest of those gaps began, or math.MaxInt64 if there was none.
func (w *HistoryWriter) attachUnwrittenGaps(runs []Batch) (earliest int64) {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	earliest = math.MaxInt64
	for i := range runs {
		run := &runs[i]
		p := w.progressOf(run.Epoch)
		if !p.hasUnwrittenGap() || run.First < p.gapFirst {
			continue
		}
		run.Gap.Add(p.unwrittenGap)
		run.GapStart = p.gapStart
		p.unwrittenGap = Gap{}
		earliest = min(earliest, p.gapStart)
	}
	return earliest
}

// countStored counts the runs of a block that was written.
func (w *HistoryWriter) countStored(runs []Batch) {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	for i := range runs {
		w.progressOf(runs[i].Epoch).Add(&runs[i])
	}
	w.advanceWritten()
}

// advanceWritten moves w.written to the end of the current segment. The caller
// is the writing goroutine, and holds progressMu.
func (w *HistoryWriter) advanceWritten() {
	current := w.segments.current
	if current != nil {
		w.written = Position{Segment: w.segments.number, Offset: current.size}
	}
}

// Written returns the position after the last block that was written, and what
// this writer had stored by then of each stream that is open, by epoch.
func (w *HistoryWriter) Written() (Position, map[uint32]Stored) {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	streams := make(map[uint32]Stored, len(w.progress))
	for epoch, p := range w.progress {
		streams[epoch] = p.Stored
	}
	return w.written, streams
}

// Unstored returns how many of an open stream's records could not be stored so far.
func (w *HistoryWriter) Unstored(epoch uint32) uint64 {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	if p, ok := w.progress[epoch]; ok {
		return p.unstored
	}
	return 0
}

// Err returns the error that writing is failing with, or nil.
func (w *HistoryWriter) Err() error {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	return w.failure
}

// setFailure records the outcome of a write, and reports when writing starts to fail or works again.
func (w *HistoryWriter) setFailure(err error) {
	w.progressMu.Lock()
	changed := (err == nil) != (w.failure == nil)
	w.failure = err
	w.progressMu.Unlock()
	if changed && w.opts.Report != nil {
		w.opts.Report(err)
	}
}
