package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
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

	// Report, if set, is called with the error when writing starts to fail, and
	// with nil when it works again.
	Report func(error)
}

// ClosedStream is the last word on a stream, kept with its records.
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
	opts HistoryOptions
	lock *os.File
	free chan *pendingBlock
	work chan func() // run in order by the one goroutine that touches segments
	done chan struct{}

	encoders chan struct{} // a token for each block that is being encoded
	backlog  atomic.Int32  // those, and the ones that wait for a token

	awaitMu sync.Mutex // one awaited job at a time, so that work always has room

	mu      sync.Mutex // held from taking a block until it is queued, which keeps blocks in order
	filling *pendingBlock
	closed  bool

	booksMu sync.Mutex
	books   map[uint32]*streamBooks // by epoch, for streams with unstored records
	failure error

	// Owned by the writing goroutine.
	segments segmentSet
	desc     []byte
	named    map[uint32]string
}

type pendingBlock struct {
	runs     []Batch
	records  []byte
	encoded  []byte // empty if the records go as they are
	from, to int64
	prepared sync.WaitGroup
}

type streamBooks struct {
	unstored uint64
	untold   Gap    // what the history does not show yet
	resumeAt uint64 // the first batch stored from this number on will show it
}

// CreateHistory opens dir for appending, and makes it if need be. Only one
// writer can have a directory at a time.
func CreateHistory(dir string, opts HistoryOptions) (*HistoryWriter, error) {
	if opts.MaxSize != 0 && opts.MaxSize < MinHistorySize || opts.MaxAge < 0 {
		return nil, errors.New("a history's size cap must be at least 16MiB, and its age cap positive")
	}
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	_, last, err := listSegments(dir)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	w := &HistoryWriter{
		opts: opts, lock: lock,
		free: make(chan *pendingBlock, queueBlocks), work: make(chan func(), queueBlocks+1), done: make(chan struct{}),
		encoders: make(chan struct{}, max(runtime.GOMAXPROCS(0)-1, 1)),
		books:    map[uint32]*streamBooks{}, named: map[uint32]string{},
	}
	w.segments = segmentSet{dir: dir, maxSize: opts.MaxSize, maxAge: opts.MaxAge, failed: w.setFailure, number: last}
	for range queueBlocks {
		w.free <- new(pendingBlock)
	}
	go w.run()
	return w, nil
}

const lockName = "ringtap.lock"

func lockDirectory(dir string) (*os.File, error) {
	err := os.MkdirAll(dir, 0o700)
	var lock *os.File
	if err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep a history in %s: %w; name a directory that you can write to", dir, err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another collector is writing to %s: stop it, or name another directory", dir), lock.Close())
	}
	return lock, nil
}

// Append copies a batch into the history. Unless HistoryOptions.Wait is set it
// never waits for the disk: what finds no room is counted as unstored.
func (w *HistoryWriter) Append(batch *Batch) {
	run := *batch
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		if w.filling == nil && !w.takeBlock() {
			w.giveUp(&run)
			return
		}
		b := w.filling
		n := min(len(run.Records), cap(b.records)-len(b.records))
		rest := run.Records[n:]
		b.records = append(b.records, run.Records[:n]...)
		run.Records = b.records[len(b.records)-n:]
		b.runs = append(b.runs, run)
		if len(b.records) == cap(b.records) || len(b.runs) == blockRecords {
			w.queueFilling()
		}
		if len(rest) == 0 {
			return
		}
		run.First, run.Records, run.Gap = run.First+uint64(n/RecordSize), rest, Gap{}
	}
}

func (w *HistoryWriter) takeBlock() bool {
	// Only holders of mu take from free, so a block seen there stays there.
	if w.closed || !w.opts.Wait && len(w.free) == 0 {
		return false
	}
	w.filling = <-w.free
	if w.filling.records == nil {
		w.filling.records = make([]byte, 0, blockRecords*RecordSize)
	}
	return true
}

func (w *HistoryWriter) queueFilling() {
	if b := w.filling; b != nil {
		w.filling = nil
		// When the encoders fall behind, the disk takes some blocks as they are.
		encode := !w.opts.Raw && w.backlog.Load() < queueBlocks/2
		if encode {
			w.backlog.Add(1)
		}
		b.prepared.Go(func() { w.prepare(b, encode) })
		w.work <- func() { w.writeRecords(b) }
	}
}

// prepare does the work on a block that needs no order, beside the writing goroutine.
func (w *HistoryWriter) prepare(b *pendingBlock, encode bool) {
	if b.encoded = b.encoded[:0]; encode {
		w.encoders <- struct{}{}
		b.encoded = encodeColumns(b.encoded, b.records)
		<-w.encoders
		w.backlog.Add(-1)
	}
	b.from, b.to = timeSpan(b.runs)
}

// giveUp books a batch that will not be stored.
func (w *HistoryWriter) giveUp(b *Batch) {
	w.booksMu.Lock()
	defer w.booksMu.Unlock()
	books := w.books[b.Epoch]
	if books == nil {
		books = new(streamBooks)
		w.books[b.Epoch] = books
	}
	if books.untold == (Gap{}) || b.First < books.resumeAt {
		books.resumeAt = b.First
	}
	books.unstored += uint64(b.Len())
	books.untold.Add(b.Gap)
	books.untold.Unstored += uint64(b.Len())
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

// CloseStream waits until a stream's records are written, adds to s.Unstored
// those that could not be, and stores s.
func (w *HistoryWriter) CloseStream(s *ClosedStream) {
	w.await(func() {
		w.booksMu.Lock()
		books := w.books[s.Epoch]
		w.booksMu.Unlock()
		if books != nil && books.untold != (Gap{}) {
			b := &pendingBlock{runs: []Batch{{Switch: s.Switch, Epoch: s.Epoch, First: s.Sent, Clock: Clock{Wall: s.Closed.UnixNano()}}}}
			w.prepare(b, false)
			w.writeBlock(b)
		}
		s.Unstored += w.Unstored(s.Epoch)
		w.booksMu.Lock()
		delete(w.books, s.Epoch)
		w.booksMu.Unlock()

		desc, err := json.Marshal(s)
		if err == nil {
			err = w.segments.append(blockHeader{kind: kindLedger, from: s.Opened.UnixNano(), to: s.Closed.UnixNano()}, desc, nil)
		}
		w.setFailure(err)
	})
}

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
	w.work <- func() { job(); close(done) }
	w.mu.Unlock()
	<-done
}

// Close writes what is queued and waits for the disk. It returns the error that
// writing last failed with, unless it has worked since. A second Close does nothing.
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
	return errors.Join(w.Err(), w.lock.Close())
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

func (w *HistoryWriter) run() {
	defer close(w.done)
	defer w.segments.close()
	flush, prune := time.NewTicker(flushInterval), time.NewTicker(max(w.segments.ageLimit()/8, flushInterval))
	defer flush.Stop()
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

func (w *HistoryWriter) writeRecords(b *pendingBlock) {
	b.prepared.Wait()
	w.writeBlock(b)
	b.runs, b.records = b.runs[:0], b.records[:0]
	w.free <- b
}

// writeBlock writes one block, which also tells of records given up earlier.
func (w *HistoryWriter) writeBlock(b *pendingBlock) {
	runs, data := b.runs, b.records
	w.booksMu.Lock()
	for i := 0; i < len(runs) && len(w.books) > 0; i++ {
		if books := w.books[runs[i].Epoch]; books != nil && runs[i].First >= books.resumeAt {
			runs[i].Gap.Add(books.untold)
			books.untold = Gap{}
		}
	}
	w.booksMu.Unlock()

	h := blockHeader{kind: kindRecords, records: uint32(len(data) / RecordSize), from: b.from, to: b.to}
	if len(b.encoded) > 0 && len(b.encoded) < len(data) {
		h.encoding, data = encodingColumns, b.encoded
	}
	w.desc = appendRuns(w.desc[:0], runs, w.named)
	err := w.segments.append(h, w.desc, data)
	if err != nil {
		for i := range runs {
			w.giveUp(&runs[i])
		}
	}
	w.setFailure(err)
}
