package collector

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/collector/message"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// pollsPerTurn is how many batches one stream may read before the next has its turn.
const pollsPerTurn = 16

// stream is one switch writing to one ring through one queue pair.
type stream struct {
	requestID string
	source    *api.Source
	target    *api.Target
	opened    time.Time
	buffer    string
	ringPath  string
	ring      *store.Ring
	qp        engine.QueuePair
	loop      *readLoop
	deliver   func(*store.Batch)
	syncFails atomic.Bool

	closeOnce sync.Once
	final     *api.Stream // set by closeOnce

	mu       sync.Mutex
	reader   *store.Reader
	finished bool      // the ring may be gone
	wanted   time.Time // when a record last came, or a controller last renewed the stream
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
	if after, _ := s.reader.Progress(); after != before {
		s.wanted, moved = now, true
	}
	return moved, more
}

// renew takes the switch's count from a controller.
func (s *stream) renew(sent uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished {
		s.reader.Expect(sent)
		s.wanted = time.Now()
	}
}

func (s *stream) settle(sent uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished {
		s.reader.Settle(time.Now(), sent, s.deliver)
	}
}

func (s *stream) abandonedFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.wanted)
}

func (s *stream) newest() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, newest := s.reader.Progress()
	return newest
}

func (s *stream) syncRing(log *slog.Logger) {
	err := s.ring.Sync()
	if failing := err != nil; s.syncFails.Swap(failing) != failing && failing {
		log.Error("a disk buffer is not reaching its disk", "switch", s.source.GetSwitch(), "error", err)
	}
}

// books returns the ledger, and the newest number seen plus one.
func (s *stream) books(maxMissing int) (store.Ledger, uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, newest := s.reader.Progress()
	return s.reader.Ledger(maxMissing), newest
}

// describe returns the stream as the API shows an open one.
func (s *stream) describe(maxMissing int) *api.Stream {
	ledger, newest := s.books(maxMissing)
	out := &api.Stream{
		Source: s.source, Target: s.target, State: api.StreamState_STREAM_STATE_OPEN, Buffer: s.buffer,
		Opened: timestamppb.New(s.opened), Ledger: message.FromLedger(&ledger), Newest: newest, Probe: engine.ProbeOf(s.qp),
	}
	out.Ledger.Exact = true
	if causes, ok := s.qp.Causes(); ok {
		out.Ledger.Causes = &api.Causes{BadIcrc: causes.BadICRC, Duplicate: causes.Duplicate, Reordered: causes.Reordered, Refused: causes.Refused}
	}
	if err := s.qp.Err(); err != nil {
		out.State, out.Error = api.StreamState_STREAM_STATE_FAILED, err.Error()
	}
	return out
}
