package scan

// Advance is how far a scan has come since it last said so.
type Advance struct {
	// Records counts those of the time range that have been read, or that a summary has stood for.
	Records uint64
	// Blocks counts the stored blocks that have been opened, for their records or for their summaries.
	Blocks uint64
	// Reached is the latest time that the scan has come to, in ns since the Unix epoch. It is 0 before the first record.
	Reached int64
}

// watcher reports a scan's progress to its source's Watch.
type watcher struct {
	watch    func(Advance) error
	coverage *Coverage
	reported uint64
}

// before is called before an item is read.
func (w *watcher) before(it item) error {
	if w.watch == nil {
		return nil
	}
	advance := Advance{Records: w.coverage.Records - w.reported, Reached: w.coverage.Span.To}
	w.reported = w.coverage.Records
	_, inMemory := it.block.(memoryBlock)
	if it.block != nil && !inMemory {
		advance.Blocks = 1
	}
	return w.watch(advance)
}
