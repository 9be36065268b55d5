package engine

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/ringtap/ringtap/roce"
)

// The memory engine's addresses, from the ranges kept for documentation.
var (
	memoryMAC  = roce.MAC{2, 0, 0, 0, 0, 2}
	memoryIPv4 = netip.MustParseAddr("192.0.2.2")
	memoryIPv6 = netip.MustParseAddr("2001:db8::2")
)

// Memory is the software responder behind a queue in this process.
type Memory struct {
	responder Responder
	queue     *frameQueue
	stopped   chan struct{}
	stopOnce  sync.Once
	reply     atomic.Pointer[func([]byte)]
}

// NewMemory starts an engine whose queue holds queueSize bytes. When that is
// full, Send waits if wait is set, and otherwise drops frames until it is half empty.
func NewMemory(queueSize int, wait bool) *Memory {
	m := &Memory{queue: newFrameQueue(queueSize, wait), stopped: make(chan struct{})}
	go m.run()
	return m
}

// OnReply names the function that gets the responder's acknowledgements.
func (m *Memory) OnReply(reply func(frame []byte)) { m.reply.Store(&reply) }

// Send copies frames into the queue.
func (m *Memory) Send(frames [][]byte) { m.queue.send(frames) }

func (m *Memory) run() {
	defer close(m.stopped)
	receiver := m.responder.NewReceiver(func(frame []byte) {
		reply := m.reply.Load()
		if reply != nil {
			(*reply)(frame)
		}
	})
	m.queue.receive(receiver.Handle)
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
func (m *Memory) Flush() { m.queue.flush() }

// Device implements Engine.
func (m *Memory) Device() Device {
	counters := m.responder.Counters()
	counters["queue_dropped"] = m.queue.dropped.Load()
	return Device{Engine: "memory", Name: "this process", Counters: counters}
}

// Close implements Engine.
func (m *Memory) Close() error {
	m.stopOnce.Do(func() { close(m.queue.stop) })
	<-m.stopped
	return nil
}
