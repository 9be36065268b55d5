package engine

import (
	"fmt"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/ringtap/ringtap/roce"
)

// Responder does in software what an RDMA NIC does with incoming frames. A test
// compares it with Linux's Soft-RoCE frame for frame. It differs in that WRITE ONLY
// is the one operation that it serves.
type Responder struct {
	// mu is read-locked for a whole batch of frames. Under the read lock, only the Receiver
	// that owns a queue pair may use its state. Under the write lock, anyone may.
	mu  sync.RWMutex
	qps [MaxQueuePairs]*softQP // by the low bits of their numbers

	frames, malformed, unknownQP atomic.Uint64
	notify                       atomic.Pointer[func(frames int)]
}

// Open makes a queue pair whose frames are addressed to mac and addr. With a
// zero mac, the Ethernet destination is not checked.
func (r *Responder) Open(peer Peer, region []byte, mac roce.MAC, addr netip.Addr) (QueuePair, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, taken := range r.qps {
		if taken != nil {
			continue
		}
		// The random part keeps a late frame of a closed stream out of the next one.
		random := Random()%(1<<24/MaxQueuePairs-2) + 1
		endpoint := Endpoint{
			MAC:      mac,
			Addr:     addr,
			QP:       random*MaxQueuePairs + uint32(i),
			RKey:     Random(),
			VA:       ChooseVA(len(region)),
			FirstPSN: randomPSN(),
		}
		q := &softQP{
			region:    region,
			va:        endpoint.VA,
			nextPSN:   endpoint.FirstPSN,
			responder: r,
			endpoint:  endpoint,
			peer:      peer,
			gaps:      new(recentGaps),
		}
		r.qps[i] = q
		return q, nil
	}
	return nil, fmt.Errorf("all %d queue pairs are in use: close a stream, or use another collector", MaxQueuePairs)
}

// Frames returns how many frames the responder has finished with.
func (r *Responder) Frames() uint64 { return r.frames.Load() }

// Counters returns the counts that belong to no queue pair.
func (r *Responder) Counters() map[string]uint64 {
	return map[string]uint64{"frames": r.frames.Load(), "malformed": r.malformed.Load(), "unknown_qp": r.unknownQP.Load()}
}

// Receiver feeds a Responder from one goroutine. Several may feed one Responder.
type Receiver struct {
	responder *Responder
	reply     func(frame []byte)
	replyBuf  []byte
	frame     roce.Frame
	batch     fastBatch
}

// NewReceiver returns a Receiver that sends acknowledgements with reply, which
// must not keep the frame.
func (r *Responder) NewReceiver(reply func(frame []byte)) *Receiver {
	return &Receiver{responder: r, reply: reply}
}

// Handle takes Ethernet frames, in the order that they arrived. It allocates nothing.
func (rc *Receiver) Handle(frames [][]byte) {
	r := rc.responder
	before := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(before)
	r.mu.RLock()
	for rest := frames; len(rest) > 0; {
		n := rc.handleFast(rest)
		if n == 0 {
			rc.handleOne(rest[0])
			n = 1
		}
		rest = rest[n:]
	}
	r.mu.RUnlock()
	r.frames.Add(uint64(len(frames)))
	notify := r.notify.Load()
	if notify != nil {
		(*notify)(len(frames))
	}
}

// handleOne takes any frame through every check.
func (rc *Receiver) handleOne(frame []byte) {
	r := rc.responder
	f := &rc.frame
	err := f.Parse(frame)
	if f.BTH == nil {
		if f.Form != 0 {
			r.malformed.Add(1)
		}
		return
	}
	q := r.lookup(f.BTH.DestQP())
	if q != nil && q.owner != rc {
		// The stream's frames have started to come to this Receiver, which happens about once.
		// Taking the queue pair over needs the write lock. On return, the read lock is held again.
		r.mu.RUnlock()
		r.mu.Lock()
		defer r.mu.RLock()
		defer r.mu.Unlock()
		q = r.lookup(f.BTH.DestQP()) // it may have been closed while no lock was held
		if q != nil {
			q.owner = rc
		}
	}
	switch {
	case q == nil:
		r.unknownQP.Add(1)
	case err != nil:
		q.refused.Add(1)
	default:
		q.receive(frame, f)
	}
}

func (r *Responder) lookup(number uint32) *softQP {
	q := r.qps[number%MaxQueuePairs]
	if q != nil && q.endpoint.QP == number {
		return q
	}
	return nil
}
