package bench

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// This file is the plain Go that ringtap is measured against: the standard
// library, no allocation for a record, and the same checks. It knows only UC over
// IPv4 with no tag, which is all that the benchmark sends, and that is to its advantage.

var be, le = binary.BigEndian, binary.LittleEndian

// naiveICRC copies, masks and sums. scratch must have room for 8 more bytes than the packet.
func naiveICRC(scratch, packet []byte) uint32 {
	le.PutUint64(scratch, ^uint64(0))
	p := scratch[8 : 8+copy(scratch[8:], packet)]
	p[1], p[8], p[10], p[11], p[26], p[27], p[32] = 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff
	return crc32.ChecksumIEEE(scratch[:8+len(p)])
}

type naiveQP struct {
	mac      roce.MAC
	src, dst [4]byte
	rkey     uint32
	va       uint64
	region   []byte
	nextPSN  uint32
	gaps     uint64
}

type naiveResponder struct {
	mu      sync.RWMutex
	qps     map[uint32]*naiveQP
	scratch []byte
}

// handle returns how many frames it wrote.
func (r *naiveResponder) handle(frames [][]byte) (written int) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, frame := range frames {
		if r.write(frame) {
			written++
		}
	}
	return written
}

func (r *naiveResponder) write(frame []byte) bool {
	const ethernet, headers = 14, 20 + 8 + 12 + 16
	if len(frame) < ethernet+headers+4 || be.Uint16(frame[12:]) != 0x0800 {
		return false
	}
	ip := frame[ethernet:]
	length, sum := int(be.Uint16(ip[2:])), 0
	for i := 0; i < 20; i += 2 {
		sum += int(be.Uint16(ip[i:]))
	}
	if ip[0] != 0x45 || ip[9] != 17 || be.Uint16(ip[6:])&0x3fff != 0 || sum%0xffff != 0 || length > len(ip) || length < headers+4 || length > headers+4+engine.PathMTU {
		return false
	}
	udp, bth, reth, payload := ip[20:], ip[28:], ip[40:], ip[headers:length-4]
	if be.Uint16(udp[2:]) != roce.UDPPort || int(be.Uint16(udp[4:])) != length-20 || bth[0] != 0x2a || bth[1]&0x3f != 0 || be.Uint16(bth[2:])&0x7fff != 0x7fff {
		return false
	}
	q := r.qps[be.Uint32(bth[4:])&0xffffff]
	if q == nil || !bytes.Equal(frame[:6], q.mac[:]) || !bytes.Equal(ip[12:16], q.src[:]) || !bytes.Equal(ip[16:20], q.dst[:]) ||
		naiveICRC(r.scratch, ip[:length-4]) != le.Uint32(ip[length-4:]) {
		return false
	}
	offset := be.Uint64(reth) - q.va
	if be.Uint32(reth[8:]) != q.rkey || int(be.Uint32(reth[12:])) != len(payload) || offset > uint64(len(q.region)-len(payload)) {
		return false
	}
	psn := be.Uint32(bth[8:]) & 0xffffff
	if psn != q.nextPSN {
		q.gaps++
	}
	q.nextPSN = (psn + 1) & 0xffffff
	copy(q.region[offset:], payload)
	return true
}

// naiveRead copies each slot out and checks the copy, until one is not the record
// that is due. It hands on what fills batch, and returns how many it read.
func naiveRead(ring, batch []byte, epoch uint32, next uint64, deliver func([]byte)) (read int) {
	mask, filled := uint64(len(ring)/store.RecordSize-1), 0
	for ; ; next, read = next+1, read+1 {
		record := batch[filled : filled+store.RecordSize]
		copy(record, ring[(next&mask)*store.RecordSize:])
		if be.Uint32(record) != uint32(next) || crc32.ChecksumIEEE(record[:124])^epoch != le.Uint32(record[124:]) {
			deliver(batch[:filled])
			return read
		}
		if filled += store.RecordSize; filled == len(batch) {
			deliver(batch)
			filled = 0
		}
	}
}
