package engine

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/ringtap/ringtap/roce"
)

// Responder does in software what an RDMA NIC does with incoming frames. It is
// held to Linux's Soft-RoCE frame for frame, except that WRITE ONLY is the one
// operation that it serves.
type Responder struct {
	// mu is read-locked for a whole batch of frames. A queue pair's state
	// belongs to its owner under that lock, and to anyone under the write lock.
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
		number := (Random()%(1<<24/MaxQueuePairs-2)+1)*MaxQueuePairs + uint32(i)
		q := &softQP{responder: r, peer: peer, region: region, endpoint: Endpoint{
			MAC: mac, Addr: addr, QP: number, RKey: Random(), VA: ChooseVA(len(region)), FirstPSN: roce.PSN(Random()).Add(0),
		}}
		q.nextPSN = q.endpoint.FirstPSN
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
	if notify := r.notify.Load(); notify != nil {
		(*notify)(len(frames))
	}
}

// handleOne takes any frame through every check.
func (rc *Receiver) handleOne(frame []byte) {
	r, f := rc.responder, &rc.frame
	err := f.Parse(frame)
	if f.BTH == nil {
		if f.Form != 0 {
			r.malformed.Add(1)
		}
		return
	}
	q := r.lookup(f.BTH.DestQP())
	if q != nil && q.owner != rc {
		// The stream has come to this receive queue, which happens about once.
		r.mu.RUnlock()
		r.mu.Lock()
		defer r.mu.RLock()
		defer r.mu.Unlock()
		if q = r.lookup(f.BTH.DestQP()); q != nil {
			q.owner = rc
		}
	}
	switch {
	case q == nil:
		r.unknownQP.Add(1)
	case err != nil:
		q.causes.Refused++
	default:
		q.receive(frame, f)
	}
}

func (r *Responder) lookup(number uint32) *softQP {
	if q := r.qps[number%MaxQueuePairs]; q != nil && q.endpoint.QP == number {
		return q
	}
	return nil
}
