package store

// This file is what a HistoryWriter knows of each stream.

// Stored is how far a history has come with one stream.
type Stored struct {
	// Next is the number after the last record that it holds or accounts for.
	Next uint64 `json:"next"`
	// Taken counts the records that it holds, or left out by choice.
	Taken uint64 `json:"taken"`
	// Last is the time of what comes before Next, in ns since the Unix epoch, or 0 if that is unknown.
	Last int64 `json:"last_ns,omitempty"`
}

// Add counts a batch of the stream that is in the history.
func (s *Stored) Add(b *Batch) {
	s.Next = max(s.Next, b.First+uint64(b.Len()))
	s.Last = b.lastTime()
	s.Taken += uint64(b.Len()) + b.Gap.Skipped
}

// streamProgress is what the writer has stored of one open stream, and what it could not store.
type streamProgress struct {
	Stored
	unstored uint64
	latest   segmentShare
}

// segmentShare is what one segment holds of a stream.
type segmentShare struct {
	segment uint64
	before  Stored // how far the stream had come in earlier segments
	records uint64
	asGap   Batch // the gap that would be left without the segment
}

// progressOf returns a stream's progress, which it adds if need be. The caller holds progressMu.
func (w *HistoryWriter) progressOf(epoch uint32) *streamProgress {
	if w.progress[epoch] == nil {
		w.progress[epoch] = new(streamProgress)
	}
	return w.progress[epoch]
}

// trackStreams makes the streams of some runs count as open.
func (w *HistoryWriter) trackStreams(runs []blockRun) {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	for i := range runs {
		w.progressOf(runs[i].Epoch)
	}
}

// countUnstored counts records of a stream that will not be stored.
func (w *HistoryWriter) countUnstored(epoch uint32, records int) {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	w.progressOf(epoch).unstored += uint64(records)
}

// countStored counts the block that was just written, which has these runs.
func (w *HistoryWriter) countStored(runs []blockRun) {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	w.written = Position{Segment: w.segments.number, Offset: w.segments.current.size}
	for i := range runs {
		run := &runs[i]
		p := w.progress[run.Epoch]
		if p == nil {
			continue // the gap of a stream that has closed
		}
		if p.latest.segment != w.written.Segment {
			p.latest = segmentShare{segment: w.written.Segment, before: p.Stored}
		}
		gap := run.asGap()
		p.latest.records += uint64(run.count)
		p.latest.asGap.absorb(&gap)
		p.Add(&gap)
		p.Taken += uint64(run.count)
	}
}

// takeBackSegment counts all that the current segment holds of the open streams as unwritten.
func (w *HistoryWriter) takeBackSegment() {
	w.progressMu.Lock()
	defer w.progressMu.Unlock()
	for epoch, p := range w.progress {
		if p.latest.segment != w.segments.number {
			continue
		}
		later := w.unwritten.gaps[epoch]
		delete(w.unwritten.gaps, epoch)
		w.unwritten.gaps.absorb(&p.latest.asGap)
		if later != nil {
			w.unwritten.gaps.absorb(later)
		}
		p.unstored += p.latest.records
		p.Stored = p.latest.before
		p.latest = segmentShare{}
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
func (w *HistoryWriter) Err() error { return w.health.err() }
