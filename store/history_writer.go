package store

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// queueBlocks bounds the memory between the readers and the disk: 32 MiB.
	queueBlocks = 32

	// flushInterval bounds how long a record waits in a block that is not full.
	flushInterval = 250 * time.Millisecond

	// MinHistorySize is the smallest cap on a history's size.
	MinHistorySize = 16 << 20
)

// HistoryOptions configures a HistoryWriter.
type HistoryOptions struct {
	// MaxSize caps the bytes in all segment files, and MaxAge the time since a
	// segment was last written. The oldest go first. Zero means no cap.
	MaxSize int64
	MaxAge  time.Duration

	// Wait makes Append wait for a slow disk instead of giving records up.
	Wait bool

	// Raw stores records uncompressed, for a disk that is faster than the CPU.
	Raw bool

	// Keep, if set, chooses the records to store. The others count as skipped.
	Keep func(switchName string, r *Record) bool

	// Report, if set, is called with the error when writing starts to fail, and
	// with nil when it works again.
	Report func(error)
}

// ClosedStream is a stream's final ledger, which is kept with its records.
type ClosedStream struct {
	Switch string    `json:"switch"`
	Epoch  uint32    `json:"epoch"`
	Opened time.Time `json:"opened"`
	Closed time.Time `json:"closed"`
	// Exact is false if the switch's final count is unknown, so that records
	// lost at the very end would not show.
	Exact bool `json:"exact"`
	Ledger
	// Unstored records were collected but are not in the history.
	Unstored uint64 `json:"unstored"`
}

// HistoryWriter appends the records of any number of streams to a directory of
// segment files. It is safe for concurrent use.
type HistoryWriter struct {
	opts   HistoryOptions
	health writerHealth
	free   chan *pendingBlock
	work   chan func() // run in order by the one goroutine that touches segments
	done   chan struct{}

	encoders chan struct{} // a token for each block that is being encoded
	backlog  atomic.Int32  // how many blocks are being encoded or wait for a token

	awaitMu sync.Mutex // one awaited job at a time, so that work always has room

	mu      sync.Mutex // held from taking a block until it is queued, which keeps blocks in order
	filling *pendingBlock
	closed  bool
	refused gapsByEpoch // what has found no free block since the last one was taken

	progressMu sync.Mutex
	progress   map[uint32]*streamProgress // by epoch
	written    Position

	// Owned by the writing goroutine.
	lock      *directoryLock
	segments  segmentSet
	unwritten unwrittenBooks
	desc      []byte            // scratch for a block's description
	named     map[uint32]string // scratch for appendRuns
}

// pendingBlock is a block on its way from Append to the disk.
type pendingBlock struct {
	// refusedBefore is the gaps between the block before and this one.
	refusedBefore []Batch

	runs     []Batch
	records  []byte
	encoded  []byte // empty if the records go as they are
	from, to int64
	prepared sync.WaitGroup
}

// CreateHistory opens dir for appending, and makes it if need be. Only one
// writer can have a directory at a time.
func CreateHistory(dir string, opts HistoryOptions) (*HistoryWriter, error) {
	tooSmall := opts.MaxSize != 0 && opts.MaxSize < MinHistorySize
	if tooSmall || opts.MaxAge < 0 {
		return nil, errors.New("a history's size cap must be at least 16MiB, and its age cap positive")
	}
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}

	w := &HistoryWriter{
		opts:      opts,
		lock:      lock,
		free:      make(chan *pendingBlock, queueBlocks),
		work:      make(chan func(), queueBlocks+1),
		done:      make(chan struct{}),
		encoders:  make(chan struct{}, max(runtime.GOMAXPROCS(0)-1, 1)),
		progress:  map[uint32]*streamProgress{},
		refused:   gapsByEpoch{},
		health:    writerHealth{report: opts.Report},
		unwritten: unwrittenBooks{gaps: gapsByEpoch{}},
		named:     map[uint32]string{},
	}
	w.segments = segmentSet{dir: dir, maxSize: opts.MaxSize, maxAge: opts.MaxAge, health: &w.health}
	if err := w.segments.catchUp(); err != nil {
		return nil, errors.Join(err, lock.file.Close())
	}
	w.written = Position{Segment: w.segments.number + 1}
	if err := w.loadUnwritten(); err != nil {
		return nil, errors.Join(err, lock.file.Close())
	}

	for range queueBlocks {
		w.free <- new(pendingBlock)
	}
	go w.run()
	return w, nil
}

// Append copies a batch into the history. Unless HistoryOptions.Wait is set it
// never waits for the disk: what finds no room is counted as unstored.
func (w *HistoryWriter) Append(batch *Batch) {
	if w.opts.Keep == nil || batch.Len() == 0 {
		w.appendRun(*batch)
		return
	}

	// Each turn skips the records that Keep refuses, and appends the run of kept ones after them.
	keep := func(i int) bool { return w.opts.Keep(batch.Switch, batch.Record(i)) }
	for from, n := 0, batch.Len(); from < n; {
		first := from
		for first < n && !keep(first) {
			first++
		}
		end := min(first+1, n)
		for end < n && keep(end) {
			end++
		}
		run := batch.Slice(first, end)
		if from == 0 {
			run.Gap = batch.Gap
			run.GapStart = batch.GapStart
		}
		run.Gap.Skipped += uint64(first - from)
		w.appendRun(run)
		from = end
	}
}

// appendRun copies consecutive records into as many blocks as they need.
func (w *HistoryWriter) appendRun(run Batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		if w.filling == nil && !w.takeBlock() {
			w.countUnstored(&run)
			w.refused.absorb(&run)
			return
		}

		b := w.filling
		size := min(len(run.Records), cap(b.records)-len(b.records))
		rest := run.Records[size:]
		b.records = append(b.records, run.Records[:size]...)
		run.Records = b.records[len(b.records)-size:]

		// A run that only counts skipped records merges into the next, so that many of them take no room.
		last := len(b.runs) - 1
		if last >= 0 && b.runs[last].Epoch == run.Epoch && b.runs[last].onlySkips() {
			run.Gap.Add(b.runs[last].Gap)
			b.runs = b.runs[:last]
		}
		b.runs = append(b.runs, run)

		if len(b.records) == cap(b.records) || len(b.runs) == blockRecords {
			w.queueFilling()
		}
		if len(rest) == 0 {
			return
		}
		run.First += uint64(size / RecordSize)
		run.Records = rest
		run.Gap = Gap{}
	}
}

// onlySkips reports whether the batch has no records, and no gap but records that were left out by choice.
func (b *Batch) onlySkips() bool { return b.Len() == 0 && b.Gap.Missed() == 0 }

// takeBlock makes a free block the one that is being filled, and reports whether it got one. The caller holds mu.
func (w *HistoryWriter) takeBlock() bool {
	if w.closed {
		return false
	}
	// Only holders of mu take from free, so a block seen there stays there.
	if !w.opts.Wait && len(w.free) == 0 {
		return false
	}
	w.filling = <-w.free
	w.filling.refusedBefore = w.takeRefused()
	if w.filling.records == nil {
		w.filling.records = make([]byte, 0, blockRecords*RecordSize)
	}
	return true
}

// takeRefused returns the gaps of what has found no free block, and forgets them. The caller holds mu.
func (w *HistoryWriter) takeRefused() []Batch {
	if len(w.refused) == 0 {
		return nil
	}
	defer clear(w.refused)
	return w.refused.sorted()
}

// queueFilling sends the block that is being filled, if there is one, to be encoded and written. The caller holds mu.
func (w *HistoryWriter) queueFilling() {
	b := w.filling
	if b == nil {
		return
	}
	w.filling = nil

	// When the encoders fall behind, the disk takes some blocks as they are.
	encode := !w.opts.Raw && w.backlog.Load() < queueBlocks/2
	if encode {
		w.backlog.Add(1)
	}
	b.prepared.Go(func() { w.prepare(b, encode) })
	w.work <- func() { w.writeQueued(b) }
}

// prepare encodes a block and finds its time span. Blocks are prepared in any order, beside the writing goroutine.
func (w *HistoryWriter) prepare(b *pendingBlock, encode bool) {
	b.encoded = b.encoded[:0]
	if encode {
		w.encoders <- struct{}{}
		b.encoded = encodeColumns(b.encoded, b.records)
		<-w.encoders
		w.backlog.Add(-1)
	}
	b.from, b.to = timeSpan(b.runs)
}

// CloseStream waits until a stream's records are written, adds to s.Unstored those that
// could not be, and stores s. If no segment can take it, History.Unwritten has it until one does.
func (w *HistoryWriter) CloseStream(s *ClosedStream) {
	w.await(func() {
		w.checkFiles()
		s.Unstored += w.Unstored(s.Epoch)
		w.unwritten.ledgers = append(w.unwritten.ledgers, s.storable())
		w.writeBooks()

		w.progressMu.Lock()
		delete(w.progress, s.Epoch)
		w.progressMu.Unlock()
	})
}

// Flush waits until all that was appended is written, or counted as unstored.
func (w *HistoryWriter) Flush() { w.await(func() {}) }

// await runs job on the writing goroutine, after all that was appended before.
func (w *HistoryWriter) await(job func()) {
	w.awaitMu.Lock()
	defer w.awaitMu.Unlock()
	done := make(chan struct{})
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return
	}
	w.queueFilling()
	refused := w.takeRefused()
	w.work <- func() {
		w.keepGaps(refused)
		job()
		close(done)
	}
	w.mu.Unlock()
	<-done
}

// Close writes what is queued and waits for the disk. It returns the error that writing
// last failed with, unless it has worked since, or that of any fsync that failed. A second Close does nothing.
func (w *HistoryWriter) Close() error {
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return nil
	}
	w.queueFilling()
	w.closed = true
	close(w.work)
	w.mu.Unlock()
	<-w.done
	return errors.Join(w.health.final(), w.lock.file.Close())
}
