package engine

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/roce"
)

// A stream's frames have the same headers but for the PSN and the address. So
// once a frame has passed every check, the next ones are compared with it, and
// only their ICRC, PSN and range are left to check.

const (
	recordSize = 128
	icrcSize   = 4

	// templateSize holds the longest usual headers: Ethernet, VLAN, IPv6, UDP, BTH and RETH.
	templateSize = 96

	// Offsets back from the ICRC, in a frame that carries one record.
	backPSN    = recordSize + 16 + 4
	backVA     = recordSize + 16
	backRecord = recordSize

	fastBatchSize = 64
)

// template is the headers of the last plain WRITE of a record that was accepted.
type template struct {
	want, mask [templateSize / 8]uint64
	start, end int // of the packet in the frame, without the ICRC; end is 0 until one is learned
}

func (t *template) learn(frame []byte, f *roce.Frame) {
	start := cap(frame) - cap(f.Packet)
	end := start + len(f.Packet)
	if len(f.Payload) != recordSize || f.RETH.Length() != recordSize || f.BTH.AckRequest() || end-backRecord > templateSize {
		return
	}
	var mask [templateSize]byte
	for i := range end - backRecord {
		mask[i] = 0xff
	}
	clear(mask[end-backPSN+1 : end-backVA+8])
	t.start, t.end = start, end
	for i := range t.mask {
		t.mask[i] = binary.LittleEndian.Uint64(mask[8*i:])
		t.want[i] = binary.LittleEndian.Uint64(frame[8*i:])
	}
}

func (t *template) matches(head *[templateSize]byte) bool {
	differs := func(i int) uint64 { return (binary.LittleEndian.Uint64(head[8*i:]) ^ t.want[i]) & t.mask[i] }
	return differs(0)|differs(1)|differs(2)|differs(3)|differs(4)|differs(5)|
		differs(6)|differs(7)|differs(8)|differs(9)|differs(10)|differs(11) == 0
}

type fastBatch struct {
	packets [fastBatchSize][]byte
	qps     [fastBatchSize]*softQP
	sums    [fastBatchSize]uint32
}

// guessQP reads the QP number from where a usual frame has it. A wrong guess
// does no harm, because the template includes the number.
func guessQP(head *[templateSize]byte) uint32 {
	at := 12
	if head[at] == 0x81 {
		at += 4
	}
	switch head[at] {
	case 0x08:
		at += 2 + 28
	case 0x86:
		at += 2 + 48
	default:
		at += 2 + 40
	}
	return binary.BigEndian.Uint32(head[at+4:])
}

// handleFast takes the leading frames that match their templates and have one
// form, and returns how many that was.
func (rc *Receiver) handleFast(frames [][]byte) int {
	b, qps := &rc.batch, &rc.responder.qps
	var form roce.Form
	n := 0
	for _, frame := range frames[:min(len(frames), fastBatchSize)] {
		if len(frame) < templateSize {
			break
		}
		head := (*[templateSize]byte)(frame)
		q := qps[guessQP(head)%MaxQueuePairs]
		if q == nil || q.owner != rc {
			break
		}
		t := &q.template
		if t.end == 0 || len(frame) < t.end+icrcSize || !t.matches(head) || n > 0 && q.peer.Form != form {
			break
		}
		form, b.packets[n], b.qps[n] = q.peer.Form, frame[t.start:t.end], q
		n++
	}
	icrc.Checksums(b.sums[:n], form, b.packets[:n])

	for i, packet := range b.packets[:n] {
		q := b.qps[i]
		tail := (*[backPSN + icrcSize]byte)(packet[len(packet)-backPSN : len(packet)+icrcSize])
		offset := binary.BigEndian.Uint64(tail[backPSN-backVA:]) - q.endpoint.VA
		if binary.LittleEndian.Uint32(tail[backPSN:]) != b.sums[i] || roce.PSN(binary.BigEndian.Uint32(tail[:])) != q.nextPSN ||
			offset > uint64(len(q.region)-recordSize) || q.awaiting || q.failure != nil {
			rc.handleOne(frames[i])
			continue
		}
		*(*[recordSize]byte)(q.region[offset:]) = [recordSize]byte(tail[backPSN-backRecord:])
		q.nextPSN = q.nextPSN.Add(1)
		q.messages++
	}
	return n
}
