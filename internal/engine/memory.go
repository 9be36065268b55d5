package engine

import (
	"bytes"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/roce"
)

// chunkSize is the unit in which the memory engine's queue holds frames.
const chunkSize = 64 << 10

// The memory engine's addresses, from the ranges kept for documentation.
var (
	memoryMAC  = roce.MAC{2, 0, 0, 0, 0, 2}
	memoryIPv4 = netip.MustParseAddr("192.0.2.2")
	memoryIPv6 = netip.MustParseAddr("2001:db8::2")
)

// Memory is the software responder behind a queue in this process.
type Memory struct {
	responder Responder
	queue     chan *chunk
	free      chan struct{} // a token for each chunk that may be taken
	wait      bool
	stop      chan struct{}
	stopped   chan struct{}
	stopOnce  sync.Once
	dropped   atomic.Uint64
	reply     atomic.Pointer[func([]byte)]

	spareMu sync.Mutex
	spare   []*chunk // the last one used comes first, while it is still in the cache
}

type chunk struct {
	data   []byte
	frames [][]byte
	done   chan struct{} // set in an empty chunk that Flush waits for
}

// NewMemory starts an engine whose queue holds queueSize bytes. When that is
// full, Send waits if wait is set, and otherwise drops frames.
func NewMemory(queueSize int, wait bool) *Memory {
	chunks := max(queueSize/chunkSize, 1)
	m := &Memory{
		queue:   make(chan *chunk, chunks),
		free:    make(chan struct{}, chunks),
		wait:    wait,
		stop:    make(chan struct{}),
		stopped: make(chan struct{}),
	}
	for range chunks {
		m.free <- struct{}{}
		// A queue that drops gets all its memory now, already touched: a page fault
		// while the queue fills would make it fill further.
		if !wait {
			m.spare = append(m.spare, &chunk{
				data:   bytes.Repeat([]byte{1}, chunkSize),
				frames: make([][]byte, 0, chunkSize/recordSize),
			})
		}
	}
	go m.run()
	return m
}

// OnReply names the function that gets the responder's acknowledgements.
func (m *Memory) OnReply(reply func(frame []byte)) { m.reply.Store(&reply) }

// Send copies frames into the queue.
func (m *Memory) Send(frames [][]byte) {
	for len(frames) > 0 {
		c := m.take()
		if c == nil {
			m.dropped.Add(uint64(len(frames)))
			return
		}
		data := c.data[:0]
		for len(frames) > 0 {
			if len(data) > 0 && len(data)+len(frames[0]) > chunkSize {
				break // the first frame is taken whatever its size
			}
			start := len(data)
			data = append(data, frames[0]...)
			c.frames = append(c.frames, data[start:])
			frames = frames[1:]
		}
		m.enqueue(c)
	}
}

// take returns an empty chunk. It returns nil if the queue is full and drops frames, or if the engine stops.
func (m *Memory) take() *chunk {
	select {
	case <-m.free:
	default:
		if !m.wait {
			return nil
		}
		select {
		case <-m.free:
		case <-m.stop:
			return nil
		}
	}
	m.spareMu.Lock()
	defer m.spareMu.Unlock()
	last := len(m.spare) - 1
	if last < 0 {
		return &chunk{data: make([]byte, chunkSize)}
	}
	c := m.spare[last]
	m.spare = m.spare[:last]
	return c
}

func (m *Memory) enqueue(c *chunk) {
	select {
	case m.queue <- c:
	case <-m.stop:
	}
}

func (m *Memory) run() {
	defer close(m.stopped)
	receiver := m.responder.NewReceiver(func(frame []byte) {
		reply := m.reply.Load()
		if reply != nil {
			(*reply)(frame)
		}
	})
	for {
		select {
		case <-m.stop:
			return
		case c := <-m.queue:
			if c.done != nil {
				close(c.done)
				continue
			}
			for frames := range slices.Chunk(c.frames, 64) {
				host.Prefetch(frames) // another core has written them
				receiver.Handle(frames)
			}
			c.frames = c.frames[:0]
			m.spareMu.Lock()
			m.spare = append(m.spare, c)
			m.spareMu.Unlock()
			m.free <- struct{}{}
		}
	}
}

// Open implements Engine.
func (m *Memory) Open(peer Peer, region Region) (QueuePair, error) {
	addr := memoryMAC.GID()
	switch peer.Form {
	case roce.V2IPv4:
		addr = memoryIPv4
	case roce.V2IPv6:
		addr = memoryIPv6
	default:
	}
	return m.responder.Open(peer, region.Bytes, memoryMAC, addr)
}

// Notify implements Notifier.
func (m *Memory) Notify(written func(int)) { m.responder.notify.Store(&written) }

// Flush implements Engine.
func (m *Memory) Flush() {
	marker := &chunk{done: make(chan struct{})}
	m.enqueue(marker)
	select {
	case <-marker.done:
	case <-m.stop:
	}
}

// Device implements Engine.
func (m *Memory) Device() Device {
	counters := m.responder.Counters()
	counters["queue_dropped"] = m.dropped.Load()
	return Device{Engine: "memory", Name: "this process", Counters: counters}
}

// Close implements Engine.
func (m *Memory) Close() error {
	m.stopOnce.Do(func() { close(m.stop) })
	<-m.stopped
	return nil
}
