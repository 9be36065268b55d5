package feed

import (
	"slices"
	"sync"

	"github.com/ringtap/ringtap/store"
)

const (
	// queueSize is the bytes that can wait for the filters, and for each subscriber.
	// It keeps a delivery below gRPC's usual limit on a message.
	queueSize = 3 << 20

	// batchOverhead is what a batch counts for beside its records and its switch's name.
	batchOverhead = 64
)

// queue is batches whose records lie in one piece of memory, which never grows past limit.
type queue struct {
	limit   int
	batches []store.Batch
	records []byte
	size    int

	// Once a batch has found no room, the queue is full. From then on it counts records as dropped, and
	// ends in one batch with no records for each stream that has had a gap.
	full     bool
	dropped  uint64
	gapsFrom int
}

func sizeOf(b *store.Batch) int { return len(b.Records) + len(b.Switch) + batchOverhead }

func (q *queue) fits(b *store.Batch) bool { return !q.full && q.size+sizeOf(b) <= q.limit }

// emptied returns an empty queue that has this one's memory.
func (q *queue) emptied() queue {
	return queue{limit: q.limit, batches: q.batches[:0], records: q.records[:0]}
}

// drop counts the records of a batch as dropped, and keeps its gap.
func (q *queue) drop(b *store.Batch) {
	if !q.full {
		q.full = true
		q.gapsFrom = len(q.batches)
	}
	q.dropped += uint64(b.Len())
	if b.Gap.Missed() == 0 {
		return
	}

	gap := *b
	gap.Records = nil
	gaps := q.batches[q.gapsFrom:]
	i := slices.IndexFunc(gaps, func(earlier store.Batch) bool { return earlier.Epoch == b.Epoch })
	if i < 0 {
		q.batches = append(q.batches, gap)
		return
	}
	gap.Gap.Add(gaps[i].Gap)
	gaps[i] = gap
}

// push copies a batch into the queue, or drops it.
func (q *queue) push(b *store.Batch) {
	if !q.fits(b) {
		q.drop(b)
		return
	}
	if q.records == nil {
		q.records = make([]byte, 0, q.limit)
	}

	start := len(q.records)
	q.records = append(q.records, b.Records...)
	copied := *b
	copied.Records = q.records[start:]
	q.batches = append(q.batches, copied)
	q.size += sizeOf(b)
}

// mailbox passes batches from any goroutines to one. It has two queues: the
// senders fill one while the receiver reads the other.
type mailbox struct {
	// wake has a value when something may have come since the last take.
	wake chan struct{}

	mu      sync.Mutex
	filling queue

	taken queue // the receiver's alone
}

func newMailbox() *mailbox {
	return &mailbox{wake: make(chan struct{}, 1), filling: queue{limit: queueSize}, taken: queue{limit: queueSize}}
}

// put copies batches in and wakes the receiver. It never waits for the receiver.
func (m *mailbox) put(batches ...store.Batch) {
	m.mu.Lock()
	for i := range batches {
		m.filling.push(&batches[i])
	}
	m.mu.Unlock()
	m.wakeReceiver()
}

func (m *mailbox) wakeReceiver() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// take returns what has come. That is valid until the next take, which uses its memory again.
func (m *mailbox) take() *queue {
	emptied := m.taken.emptied()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.taken = m.filling
	m.filling = emptied
	return &m.taken
}
