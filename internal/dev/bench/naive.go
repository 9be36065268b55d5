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

// The sizes of a frame's parts.
const (
	ethernetSize = 14
	ipv4Size     = 20
	udpSize      = 8
	bthSize      = 12
	rethSize     = 16
	icrcSize     = 4
	headersSize  = ipv4Size + udpSize + bthSize + rethSize
)

const (
	etherTypeIPv4 = 0x0800
	plainIPv4     = 0x45   // version 4, no options
	fragmentBits  = 0x3fff // "more fragments" and the offset
	protoUDP      = 17
	ucWriteOnly   = 0x2a
	padAndVersion = 0x3f
	defaultPKey   = 0x7fff // without the bit for full membership
	low24         = 0xffffff
	sealOffset    = store.RecordSize - 4
)

// naiveICRC copies, masks and sums. scratch must have room for 8 more bytes than the packet.
func naiveICRC(scratch, packet []byte) uint32 {
	le.PutUint64(scratch, ^uint64(0))
	p := scratch[8 : 8+copy(scratch[8:], packet)]
	p[1] = 0xff               // type of service
	p[8] = 0xff               // TTL
	p[10], p[11] = 0xff, 0xff // IP checksum
	p[26], p[27] = 0xff, 0xff // UDP checksum
	p[32] = 0xff              // the BTH's congestion bits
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

func (r *naiveResponder) handle(frames [][]byte) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, frame := range frames {
		r.write(frame)
	}
}

// write copies a frame's payload to its region, if the frame passes every check.
func (r *naiveResponder) write(frame []byte) {
	ip := naiveIPv4(frame)
	if ip == nil {
		return
	}
	udp := ip[ipv4Size:]
	bth := udp[udpSize:]
	reth := bth[bthSize:]
	payload := ip[headersSize : len(ip)-icrcSize]
	isRoCE := be.Uint16(udp[2:]) == roce.UDPPort && int(be.Uint16(udp[4:])) == len(udp)
	if !isRoCE {
		return
	}
	isWrite := bth[0] == ucWriteOnly && bth[1]&padAndVersion == 0 && be.Uint16(bth[2:])&defaultPKey == defaultPKey
	if !isWrite {
		return
	}
	q := r.qps[be.Uint32(bth[4:])&low24]
	if q == nil {
		return
	}
	addressed := bytes.Equal(frame[:6], q.mac[:]) && bytes.Equal(ip[12:16], q.src[:]) && bytes.Equal(ip[16:20], q.dst[:])
	if !addressed {
		return
	}
	if naiveICRC(r.scratch, ip[:len(ip)-icrcSize]) != le.Uint32(ip[len(ip)-icrcSize:]) {
		return
	}
	offset := be.Uint64(reth) - q.va
	allowed := be.Uint32(reth[8:]) == q.rkey && int(be.Uint32(reth[12:])) == len(payload) && offset <= uint64(len(q.region)-len(payload))
	if !allowed {
		return
	}
	psn := be.Uint32(bth[8:]) & low24
	if psn != q.nextPSN {
		q.gaps++
	}
	q.nextPSN = (psn + 1) & low24
	copy(q.region[offset:], payload)
}

// naiveIPv4 returns a frame's IPv4 packet, or nil unless that is a whole UDP datagram of a size that a WRITE can have.
func naiveIPv4(frame []byte) []byte {
	const shortest = headersSize + icrcSize
	if len(frame) < ethernetSize+shortest {
		return nil
	}
	if be.Uint16(frame[12:]) != etherTypeIPv4 {
		return nil
	}
	ip := frame[ethernetSize:]
	sum := 0
	for i := 0; i < ipv4Size; i += 2 {
		sum += int(be.Uint16(ip[i:]))
	}
	if sum%0xffff != 0 {
		return nil
	}
	wholeUDP := ip[0] == plainIPv4 && ip[9] == protoUDP && be.Uint16(ip[6:])&fragmentBits == 0
	if !wholeUDP {
		return nil
	}
	length := int(be.Uint16(ip[2:]))
	fits := shortest <= length && length <= min(len(ip), shortest+engine.PathMTU)
	if !fits {
		return nil
	}
	return ip[:length]
}

// naiveRead copies each slot out and checks the copy, until one is not the record
// that is due. It hands on batch each time that it is full, and at the end.
func naiveRead(ring, batch []byte, epoch uint32, next uint64, deliver func([]byte)) {
	mask := uint64(len(ring)/store.RecordSize - 1)
	filled := 0
	for ; ; next++ {
		record := batch[filled : filled+store.RecordSize]
		copy(record, ring[(next&mask)*store.RecordSize:])
		if be.Uint32(record) != uint32(next) {
			break
		}
		if crc32.ChecksumIEEE(record[:sealOffset])^epoch != le.Uint32(record[sealOffset:]) {
			break
		}
		filled += store.RecordSize
		if filled == len(batch) {
			deliver(batch)
			filled = 0
		}
	}
	deliver(batch[:filled])
}
