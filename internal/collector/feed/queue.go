package feed

import (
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

// queue is batches whose records lie in one piece of memory, which never grows past queueSize.
type queue struct {
	batches []store.Batch
	records []byte
	size    int
	// dropped counts the records of the batches that found no room, and those of their gaps.
	dropped uint64
}

// push copies a batch into the queue, or counts it as dropped.
func (q *queue) push(b *store.Batch) {
	size := len(b.Records) + len(b.Switch) + batchOverhead
	if q.size+size > queueSize {
		q.dropped += uint64(b.Len()) + b.Gap.Missed()
		return
	}
	if q.records == nil {
		q.records = make([]byte, 0, queueSize)
	}

	start := len(q.records)
	q.records = append(q.records, b.Records...)
	copied := *b
	copied.Records = q.records[start:]
	q.batches = append(q.batches, copied)
	q.size += size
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
	return &mailbox{wake: make(chan struct{}, 1)}
}

// put copies batches in and wakes the receiver. It never waits for the receiver.
func (m *mailbox) put(batches ...store.Batch) {
	m.mu.Lock()
	for i := range batches {
		m.filling.push(&batches[i])
	}
	m.mu.Unlock()

	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// take returns what has come. That is valid until the next take, which uses its memory again.
func (m *mailbox) take() *queue {
	emptied := queue{batches: m.taken.batches[:0], records: m.taken.records[:0]}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.taken = m.filling
	m.filling = emptied
	return &m.taken
}
