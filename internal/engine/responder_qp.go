package engine

import (
	"encoding/binary"
	"errors"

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
	owner    *Receiver
	template template
	region   []byte
	nextPSN  roce.PSN // one past the highest PSN taken
	awaiting bool     // RC has sent a sequence NAK, and stays silent until nextPSN comes
	messages uint32
	endpoint Endpoint

	responder *Responder
	peer      Peer
	failure   error
	causes    Causes
	gaps      recentGaps
}

func (q *softQP) Endpoint() Endpoint { return q.endpoint }

func (q *softQP) Causes() (Causes, bool) {
	q.responder.mu.Lock()
	defer q.responder.mu.Unlock()
	return q.causes, true
}

func (q *softQP) Err() error {
	q.responder.mu.Lock()
	defer q.responder.mu.Unlock()
	return q.failure
}

func (q *softQP) Close() error {
	r := q.responder
	r.mu.Lock()
	defer r.mu.Unlock()
	if slot := &r.qps[q.endpoint.QP%MaxQueuePairs]; *slot == q {
		*slot = nil
	}
	return nil
}

// receive checks a parsed frame in the order that Linux does, and writes it.
func (q *softQP) receive(frame []byte, f *roce.Frame) {
	if q.failure != nil || !q.addressedBy(f) {
		q.causes.Refused++
		return
	}
	if !f.ICRCGood() {
		q.causes.BadICRC++
		return
	}
	reliable := q.peer.Transport == roce.RC
	if reliable && !q.inSequence(f) {
		return
	}
	target, refusal := q.locate(f)
	if refusal != 0 {
		q.causes.Refused++
		if reliable {
			q.fail(f, refusal)
		}
		return
	}
	copy(target, f.Payload)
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
	opcode := f.BTH.Opcode()
	return f.Form == q.peer.Form && f.Src == q.peer.Addr && f.Dst == q.endpoint.Addr &&
		(q.endpoint.MAC == roce.MAC{} || f.DstMAC == q.endpoint.MAC) && soundIP(f) &&
		opcode.Transport() == q.peer.Transport && !opcode.IsResponse() &&
		f.BTH.Version() == 0 && f.BTH.PartitionKey()&partitionMask == partitionMask
}

// soundIP checks what the ICRC does not: the IPv4 header's checksum, and that
// UDP and IP agree on the length. Like a NIC, it ignores the UDP checksum.
func soundIP(f *roce.Frame) bool {
	udp := 40
	switch f.Form {
	case roce.V1:
		return f.Packet[0]>>4 == 6 && f.Packet[6] == 0x1b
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
	return int(binary.BigEndian.Uint16(f.Packet[udp+4:])) == len(f.Packet)+icrcSize-udp
}

// inSequence applies RC's rule: only the expected PSN is taken.
func (q *softQP) inSequence(f *roce.Frame) bool {
	switch ahead := f.BTH.PSN().Sub(q.nextPSN); {
	case ahead < 0:
		q.causes.Duplicate++
		q.answer(f, q.nextPSN.Add(-1), roce.Ack)
		return false
	case ahead > 0:
		q.causes.Refused++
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
	length, offset := uint64(f.RETH.Length()), f.RETH.VA()-q.endpoint.VA
	switch size := uint64(len(q.region)); {
	case length == 0:
		return nil, 0 // it touches no memory, so it needs no key
	case f.RETH.RKey() != q.endpoint.RKey || offset > size || length > size-offset:
		return nil, roce.NAKRemoteAccess
	case length != uint64(len(f.Payload)) || f.BTH.Pad() != -len(f.Payload)&3:
		return nil, roce.NAKInvalidRequest
	}
	return q.region[offset:][:length], 0
}

func (q *softQP) fail(f *roce.Frame, why roce.Syndrome) {
	q.failure = errInvalidRequest
	if why == roce.NAKRemoteAccess {
		q.failure = errRemoteAccess
	}
	q.answer(f, f.BTH.PSN(), why)
}

func (q *softQP) answer(f *roce.Frame, psn roce.PSN, syndrome roce.Syndrome) {
	rc := q.owner
	back := f.Reverse()
	if !back.Tagged && q.peer.VLAN != 0 { // the NIC took the tag off
		back.Tagged, back.TCI = true, q.peer.VLAN
	}
	rc.replyBuf = back.AppendAck(rc.replyBuf[:0], q.peer.QP, psn, syndrome, q.messages)
	rc.reply(rc.replyBuf)
}

// advance notes a PSN that was written. UC takes any PSN, and a late one is
// either a frame that was missed or one that came before.
func (q *softQP) advance(psn roce.PSN) {
	// No network holds a frame this long, so the PSN has come round in an outage.
	const latest = -1 << 16
	switch ahead := psn.Sub(q.nextPSN); {
	case ahead > 0:
		q.gaps.add(q.nextPSN, ahead)
	case ahead < latest:
		q.gaps = recentGaps{}
	case ahead < 0 && q.gaps.fill(psn):
		q.causes.Reordered++
		return
	case ahead < 0:
		q.causes.Duplicate++
		return
	}
	q.nextPSN = psn.Add(1)
}

// recentGaps remembers the latest runs of PSNs that were skipped.
type recentGaps struct {
	runs [64]struct {
		first roce.PSN
		count int
	}
	next int
}

func (g *recentGaps) add(first roce.PSN, count int) {
	run := &g.runs[g.next%len(g.runs)]
	run.first, run.count = first, count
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
			run.first, run.count = psn.Add(1), after
		} else if run.count = at; after > 0 {
			g.add(psn.Add(1), after)
		}
		return true
	}
	return false
}
