package engine

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/ringtap/ringtap/roce"
)

// PathMTU is the most payload that one frame may carry.
const PathMTU = 1024

var (
	errRemoteAccess   = errors.New("a WRITE had a wrong rkey or range, which stops an RC queue pair")
	errInvalidRequest = errors.New("a request had a wrong length or operation, which stops an RC queue pair")
)

// softQP is a queue pair of the software responder.
type softQP struct {
	// What every frame needs comes first and close together, so that many queue pairs fit the first-level cache.
	template template
	owner    *Receiver
	region   []byte
	va       uint64   // of the region's first byte
	nextPSN  roce.PSN // one past the highest PSN taken
	messages uint32
	awaiting bool // RC has sent a sequence NAK, and stays silent until nextPSN comes

	// These are read with no lock, since a batch that waits for a ring's disk holds the responder's.
	failure                                atomic.Pointer[error]
	badICRC, duplicate, reordered, refused atomic.Uint64

	responder *Responder
	endpoint  Endpoint
	peer      Peer
	gaps      *recentGaps
}

func (q *softQP) Endpoint() Endpoint { return q.endpoint }

func (q *softQP) Causes() (Causes, bool) {
	return Causes{BadICRC: q.badICRC.Load(), Duplicate: q.duplicate.Load(), Reordered: q.reordered.Load(), Refused: q.refused.Load()}, true
}

func (q *softQP) Err() error {
	failure := q.failure.Load()
	if failure == nil {
		return nil
	}
	return *failure
}

func (q *softQP) Close() error {
	r := q.responder
	r.mu.Lock()
	defer r.mu.Unlock()
	slot := q.endpoint.QP % MaxQueuePairs
	if r.qps[slot] == q {
		r.qps[slot] = nil
	}
	return nil
}

// receive checks a parsed frame in the order that Linux does, and writes it.
func (q *softQP) receive(frame []byte, f *roce.Frame) {
	if q.failure.Load() != nil || !q.addressedBy(f) {
		q.refused.Add(1)
		return
	}
	if !f.ICRCGood() {
		q.badICRC.Add(1)
		return
	}
	reliable := q.peer.Transport == roce.RC
	if reliable && !q.inSequence(f) {
		return
	}
	target, refusal := q.locate(f)
	if refusal != 0 {
		q.refused.Add(1)
		if reliable {
			q.fail(f, refusal)
		}
		return
	}
	if !place(target, f.Payload) {
		q.failure.Store(&errRegionFailed)
		q.refused.Add(1)
		return
	}
	q.messages++
	q.advance(f.BTH.PSN())
	if reliable && f.BTH.AckRequest() {
		q.answer(f, f.BTH.PSN(), roce.Ack)
	}
	q.template.learn(frame, f)
}

// addressedBy reports whether a frame comes from the peer to this queue pair,
// and would have passed the network stack on its way.
func (q *softQP) addressedBy(f *roce.Frame) bool {
	const partitionMask = 0x7fff // the top bit says "full member"
	if f.Form != q.peer.Form || f.Src != q.peer.Addr || f.Dst != q.endpoint.Addr {
		return false
	}
	if q.endpoint.MAC != (roce.MAC{}) && f.DstMAC != q.endpoint.MAC {
		return false
	}
	if !validIP(f) {
		return false
	}
	opcode := f.BTH.Opcode()
	if opcode.Transport() != q.peer.Transport || opcode.IsResponse() {
		return false
	}
	return f.BTH.Version() == 0 && f.BTH.PartitionKey()&partitionMask == partitionMask
}

// validIP checks what the ICRC does not: the IPv4 header's checksum, and that
// UDP and IP agree on the length. Like a NIC, it ignores the UDP checksum.
func validIP(f *roce.Frame) bool {
	udp := 40 // the offset of the UDP header
	switch f.Form {
	case roce.V1:
		return f.Packet[0]>>4 == 6 && f.Packet[6] == 0x1b // the GRH's version, and a BTH as its next header
	case roce.V2IPv4:
		udp = int(f.Packet[0]&0x0f) * 4
		sum := 0
		for i := 0; i < udp; i += 2 {
			sum += int(binary.BigEndian.Uint16(f.Packet[i:]))
		}
		if sum%0xffff != 0 {
			return false
		}
	default:
	}
	udpLength := int(binary.BigEndian.Uint16(f.Packet[udp+4:]))
	return udpLength == len(f.Packet)+icrcSize-udp
}

// inSequence applies RC's rule: only the expected PSN is taken.
func (q *softQP) inSequence(f *roce.Frame) bool {
	ahead := f.BTH.PSN().Sub(q.nextPSN)
	switch {
	case ahead < 0:
		q.duplicate.Add(1)
		q.answer(f, q.nextPSN.Add(-1), roce.Ack)
		return false
	case ahead > 0:
		q.refused.Add(1)
		if !q.awaiting {
			q.awaiting = true
			q.answer(f, q.nextPSN, roce.NAKSequence)
		}
		return false
	}
	q.awaiting = false
	return true
}

// locate returns the bytes that a frame may write, or the reason why there are none.
func (q *softQP) locate(f *roce.Frame) (target []byte, refusal roce.Syndrome) {
	if f.BTH.Opcode().Operation() != roce.WriteOnly || len(f.Payload) > PathMTU {
		return nil, roce.NAKInvalidRequest
	}
	length := uint64(f.RETH.Length())
	offset := f.RETH.VA() - q.va
	size := uint64(len(q.region))
	pad := -len(f.Payload) & 3
	switch {
	case length == 0:
		return nil, 0 // it touches no memory, so it needs no key
	case f.RETH.RKey() != q.endpoint.RKey || offset > size || length > size-offset:
		return nil, roce.NAKRemoteAccess
	case length != uint64(len(f.Payload)) || f.BTH.Pad() != pad:
		return nil, roce.NAKInvalidRequest
	}
	return q.region[offset:][:length], 0
}

// fail stops an RC queue pair for good, and sends the peer a NAK.
func (q *softQP) fail(f *roce.Frame, why roce.Syndrome) {
	failure := &errInvalidRequest
	if why == roce.NAKRemoteAccess {
		failure = &errRemoteAccess
	}
	q.failure.Store(failure)
	q.answer(f, f.BTH.PSN(), why)
}

func (q *softQP) answer(f *roce.Frame, psn roce.PSN, syndrome roce.Syndrome) {
	rc := q.owner
	back := f.Reverse()
	if !back.Tagged && q.peer.VLAN != 0 { // the NIC took the tag off
		back.Tagged = true
		back.TCI = q.peer.VLAN
	}
	rc.replyBuf = back.AppendAck(rc.replyBuf[:0], q.peer.QP, psn, syndrome, q.messages)
	rc.reply(rc.replyBuf)
}

// advance notes a PSN that was written. UC takes any PSN. One that is behind was
// reordered if it fills a gap, and is a duplicate otherwise.
func (q *softQP) advance(psn roce.PSN) {
	// No network delays a frame by this many others. A PSN further behind has wrapped during an outage.
	const maxBehind = 1 << 16
	ahead := psn.Sub(q.nextPSN)
	switch {
	case ahead > 0:
		q.gaps.add(q.nextPSN, ahead)
	case ahead < -maxBehind:
		*q.gaps = recentGaps{}
	case ahead < 0 && q.gaps.fill(psn):
		q.reordered.Add(1)
		return
	case ahead < 0:
		q.duplicate.Add(1)
		return
	}
	q.nextPSN = psn.Add(1)
}

// recentGaps remembers the latest runs of PSNs that were skipped.
type recentGaps struct {
	runs [64]psnRun
	next int // counts the runs ever added; the oldest is overwritten
}

type psnRun struct {
	first roce.PSN
	count int
}

func (g *recentGaps) add(first roce.PSN, count int) {
	g.runs[g.next%len(g.runs)] = psnRun{first: first, count: count}
	g.next++
}

// fill takes psn out of the gaps, and reports whether it was in one.
func (g *recentGaps) fill(psn roce.PSN) bool {
	for i := range g.runs {
		run := &g.runs[i]
		at := psn.Sub(run.first)
		if at < 0 || at >= run.count {
			continue
		}
		after := run.count - at - 1
		if at == 0 {
			*run = psnRun{first: psn.Add(1), count: after}
			return true
		}
		// The run keeps the PSNs before psn, and those after it become a new one.
		run.count = at
		if after > 0 {
			g.add(psn.Add(1), after)
		}
		return true
	}
	return false
}
