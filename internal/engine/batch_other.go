//go:build !amd64 || purego

package engine

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/roce"
)

type fastBatch struct {
	packets [fastBatchSize][]byte
	qps     [fastBatchSize]*softQP
	sums    [fastBatchSize]uint32
	writing int // the record that writeRecords has come to
}

func (b *fastBatch) list() *[fastBatchSize][]byte { return &b.packets }

// matchFrames puts in b the leading frames that match a template of rc's with this end and form.
func matchFrames(b *fastBatch, rc *Receiver, qps *[MaxQueuePairs]*softQP, frames [][]byte, end int, form roce.Form) int {
	for n, frame := range frames {
		if len(frame) < end+icrcSize {
			return n
		}
		lowQP := binary.BigEndian.Uint16(frame[end-backBTH+6:]) // the low 16 bits of the BTH's destination QP
		q := qps[lowQP%MaxQueuePairs]
		if q == nil || q.owner != rc || q.template.end != end || q.template.form != form {
			return n
		}
		t := &q.template
		head := (*[templateSize]byte)(frame)
		var differs uint64
		for i := range t.want {
			differs |= (binary.LittleEndian.Uint64(head[8*i:]) ^ t.want[i]) & t.mask[i]
		}
		if differs != 0 {
			return n
		}
		b.packets[n] = frame[t.start:end]
		b.qps[n] = q
	}
	return len(frames)
}

// writeRecords writes b's records from i up to n. It stops at one that needs the
// full checks, and returns where it stopped.
func writeRecords(b *fastBatch, i, n int) int {
	for ; i < n; i++ {
		q := b.qps[i]
		if q.awaiting || q.failure.Load() != nil {
			break
		}
		// The tail runs from the PSN's word through the ICRC, which lies just past the packet's end.
		packet := b.packets[i]
		tail := (*[backPSN + icrcSize]byte)(packet[len(packet)-backPSN : len(packet)+icrcSize])
		if binary.LittleEndian.Uint32(tail[backPSN:]) != b.sums[i] {
			break
		}
		if roce.PSN(binary.BigEndian.Uint32(tail[:])) != q.nextPSN {
			break
		}
		offset := binary.BigEndian.Uint64(tail[backPSN-backVA:]) - q.va
		if offset > uint64(len(q.region)-recordSize) {
			break
		}
		b.writing = i
		copy(q.region[offset:], tail[backPSN-backRecord:backPSN])
		q.nextPSN = q.nextPSN.Add(1)
		q.messages++
	}
	return i
}
