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

// Add takes a batch of the stream that is in the history.
func (s *Stored) Add(b *Batch) {
	s.Next, s.Taken = max(s.Next, b.First+uint64(b.Len())), s.Taken+uint64(b.Len())+b.Gap.Skipped
}

type streamBooks struct {
	Stored
	unstored uint64
	untold   Gap    // what the history does not show yet
	since    int64  // when that began
	resumeAt uint64 // the first batch stored from this number on will show it
}

// booksOf needs booksMu.
func (w *HistoryWriter) booksOf(epoch uint32) *streamBooks {
	if w.books[epoch] == nil {
		w.books[epoch] = new(streamBooks)
	}
	return w.books[epoch]
}

// giveUp books a batch that will not be stored.
func (w *HistoryWriter) giveUp(b *Batch) {
	w.booksMu.Lock()
	defer w.booksMu.Unlock()
	books := w.booksOf(b.Epoch)
	if books.untold == (Gap{}) || b.First < books.resumeAt {
		books.resumeAt = b.First
		books.since, _ = b.GapSpan()
	}
	books.unstored += uint64(b.Len())
	books.untold.Add(b.Gap)
	books.untold.Unstored += uint64(b.Len())
}

// tellUntold adds what was given up to the gaps of the runs that follow it, and returns when the earliest began.
func (w *HistoryWriter) tellUntold(runs []Batch) (since int64) {
	w.booksMu.Lock()
	defer w.booksMu.Unlock()
	since = math.MaxInt64
	for i := range runs {
		if run, books := &runs[i], w.booksOf(runs[i].Epoch); books.untold != (Gap{}) && run.First >= books.resumeAt {
			run.Gap.Add(books.untold)
			run.GapStart, books.untold, since = books.since, Gap{}, min(since, books.since)
		}
	}
	return since
}

func (w *HistoryWriter) bookWritten(runs []Batch) {
	w.booksMu.Lock()
	defer w.booksMu.Unlock()
	for i := range runs {
		w.booksOf(runs[i].Epoch).Add(&runs[i])
	}
	w.noteWritten()
}

// noteWritten needs booksMu, on the writing goroutine.
func (w *HistoryWriter) noteWritten() {
	if current := w.segments.current; current != nil {
		w.written = Position{w.segments.number, current.size}
	}
}

// Written returns the position after the last block that was written, and what
// this writer had stored by then of each stream that is open, by epoch.
func (w *HistoryWriter) Written() (Position, map[uint32]Stored) {
	w.booksMu.Lock()
	defer w.booksMu.Unlock()
	streams := make(map[uint32]Stored, len(w.books))
	for epoch, books := range w.books {
		streams[epoch] = books.Stored
	}
	return w.written, streams
}

// Unstored returns how many of an open stream's records could not be stored so far.
func (w *HistoryWriter) Unstored(epoch uint32) uint64 {
	w.booksMu.Lock()
	defer w.booksMu.Unlock()
	if books := w.books[epoch]; books != nil {
		return books.unstored
	}
	return 0
}

// Err returns the error that writing is failing with, or nil.
func (w *HistoryWriter) Err() error {
	w.booksMu.Lock()
	defer w.booksMu.Unlock()
	return w.failure
}

func (w *HistoryWriter) setFailure(err error) {
	w.booksMu.Lock()
	changed := (err == nil) != (w.failure == nil)
	w.failure = err
	w.booksMu.Unlock()
	if changed && w.opts.Report != nil {
		w.opts.Report(err)
	}
}
