package collector

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/store"
)

const (
	// pollsPerTurn is how many batches one stream may read before the next has its turn.
	pollsPerTurn = 16

	// closeGrace is how long a closing stream waits for its last frames to cross the network.
	closeGrace = 200 * time.Millisecond
)

// stream is one switch writing to one ring through one queue pair.
type stream struct {
	requestID   string
	source      books.Source
	target      books.Target
	opened      time.Time
	buffer      books.Buffer
	ringPath    string // empty for a ring in memory
	ring        *store.Ring
	qp          engine.QueuePair
	loop        *readLoop
	deliver     func(*store.Batch)
	syncFailing atomic.Bool

	closeOnce sync.Once
	final     books.Stream // set by closeOnce

	mu       sync.Mutex
	reader   *store.Reader
	finished bool      // all has been read, and the ring may be gone
	lastUsed time.Time // when a record last came, or a controller last renewed the stream
}

func (s *stream) grant() Grant {
	return Grant{Target: s.target, RKey: s.qp.Endpoint().RKey}
}

// poll reads for one turn. It reports whether any record was booked, and whether more wait.
func (s *stream) poll(now time.Time) (moved, more bool) {
	// Whoever has the lock may be reading a whole ring, and other streams must not wait for that.
	if !s.mu.TryLock() {
		return true, false
	}
	defer s.mu.Unlock()
	if s.finished {
		return false, false
	}

	before, _ := s.reader.Progress()
	more = true
	for i := 0; more && i < pollsPerTurn; i++ {
		more = s.reader.Poll(now, s.deliver)
	}
	after, _ := s.reader.Progress()

	moved = after != before
	if moved {
		s.lastUsed = now
	}
	return moved, more
}

// renew takes the switch's count from a controller.
func (s *stream) renew(sent uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished {
		s.reader.Expect(sent)
		s.lastUsed = time.Now()
	}
}

// readUpTo books the first sent records at once, whether they have arrived or not.
func (s *stream) readUpTo(sent uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished {
		s.reader.Settle(time.Now(), sent, s.deliver)
	}
}

// awaitFrames waits until the last of sent frames is in the ring, or none has come for closeGrace.
func (s *stream) awaitFrames(sent uint64) {
	newest := s.newest()
	lastArrival := time.Now()
	for newest < sent && time.Since(lastArrival) < closeGrace {
		time.Sleep(2 * time.Millisecond)
		before := newest
		newest = s.newest()
		if newest != before {
			lastArrival = time.Now()
		}
	}
}

// readRest reads all that is left in the ring, which nothing may write to any more.
func (s *stream) readRest(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reader.Finish(now, s.deliver)
	s.finished = true
}

func (s *stream) abandonedFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.lastUsed)
}

// newest returns the highest record number seen in the ring, plus one.
func (s *stream) newest() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, newest := s.reader.Progress()
	return newest
}

// syncRing brings a disk buffer's file up to date. It logs only the first of a run of failures.
func (s *stream) syncRing(log *slog.Logger) {
	err := s.ring.Sync()
	wasFailing := s.syncFailing.Swap(err != nil)
	if err != nil && !wasFailing {
		log.Error("a disk buffer is not reaching its disk", "switch", s.source.Switch, "error", err)
	}
}

// describe returns the stream's books as they stand, in the state Open or Failed.
func (s *stream) describe(maxMissing int) books.Stream {
	s.mu.Lock()
	ledger := s.reader.Ledger(maxMissing)
	_, newest := s.reader.Progress()
	s.mu.Unlock()

	out := books.Stream{
		Source: s.source,
		Target: s.target,
		State:  books.Open,
		Buffer: s.buffer,
		Opened: s.opened,
		Ledger: books.Ledger{Ledger: ledger, Exact: true},
		Newest: newest,
		Probe:  engine.ProbeOf(s.qp),
	}
	c, counted := s.qp.Causes()
	if counted {
		out.Ledger.Causes = &books.Causes{BadICRC: c.BadICRC, Duplicate: c.Duplicate, Reordered: c.Reordered, Refused: c.Refused}
	}
	if err := s.qp.Err(); err != nil {
		out.State = books.Failed
		out.Error = err.Error()
	}
	return out
}
