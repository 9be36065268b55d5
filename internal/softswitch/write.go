package softswitch

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/engine/probe"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/p4rt/crcsum"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// This file is the twin of p4src/v1model/write.p4.

const (
	// headSize holds the longest headers: Ethernet, VLAN, IPv6, UDP, BTH and RETH.
	headSize  = 96
	frameRoom = 256

	// Offsets back from the record.
	backPSN, backVA = 20, 16
)

// stream is an entry of the streams table.
type stream struct {
	head     [headSize]byte
	headLen  int
	icrc     uint32 // of a frame whose PSN and address are 0
	epoch    uint32
	cell     uint8
	firstPSN roce.PSN
	slotMask uint32
	va       uint64
	ticket   probe.Ticket
}

func newStream(e p4rt.Entry) *stream {
	number := func(name string) uint64 { return e.Params[name].Uint() }
	s := &stream{
		epoch: uint32(number("epoch")), cell: uint8(number("cell")), firstPSN: roce.PSN(number("first_psn")),
		slotMask: uint32(number("slot_mask")), va: number("va"),
	}
	s.ticket = probe.Ticket{Epoch: s.epoch, QP: uint32(number("qp")), RKey: uint32(number("rkey")), FirstPSN: uint32(s.firstPSN), VA: s.va}
	frame := crcsum.Frame(e)
	s.headLen = copy(s.head[:], frame[:len(frame)-store.RecordSize-4])
	s.icrc = binary.LittleEndian.Uint32(frame[len(frame)-4:])
	return s
}

// address returns where a record goes.
func (s *stream) address(seq uint32) uint64 { return s.va + uint64(seq&s.slotMask)*store.RecordSize }

// cell is the registers of one stream.
type cell struct {
	epoch uint32
	seq   uint64 // a record carries the low 32 bits
	psn   roce.PSN
}

// clones gathers a batch of records, so that their seals are computed together.
type clones struct {
	direct  Direct // nil if records leave in frames
	count   int
	records [BatchSize * store.RecordSize]byte
	seals   [BatchSize]uint32
	routes  [BatchSize]struct {
		stream *stream
		psn    roce.PSN
		port   uint16
	}
	buffer [BatchSize * frameRoom]byte
	frames [BatchSize][]byte
}

// cell returns a stream's registers. A new epoch restarts them.
func (s *Switch) cell(to *stream) *cell {
	c := &s.cells[to.cell%p4src.Cells]
	if c.epoch != to.epoch {
		*c = cell{epoch: to.epoch, psn: to.firstPSN}
	}
	return c
}

// describe makes a packet's record, with the epoch where its seal will be.
func describe(r *store.Record, seq, epoch uint32, p *Packet, h *headers, rule portRule) {
	var f store.Fields // a literal would be built elsewhere and copied
	f.Seq, f.Proto, f.FrameLen, f.InPort, f.OutPort, f.TapOnly = seq, h.proto, p.Length, p.Port, rule.out, rule.tapOnly
	f.SwitchTime, f.Tagged, f.TCI, f.IPHeader, f.TransportOffset, f.TransportHeader = p.Time, h.tagged, h.tci, h.ip, h.offset, h.transport
	r.Set(&f)
	binary.LittleEndian.PutUint32(r[store.RecordSize-4:], epoch)
}

// record numbers a clone and makes its record.
func (s *Switch) record(to *stream, port uint16, p *Packet, h *headers, rule portRule) {
	c := s.cell(to)
	b := &s.clones
	describe((*store.Record)(b.records[b.count*store.RecordSize:]), uint32(c.seq), to.epoch, p, h, rule)
	route := &b.routes[b.count]
	route.stream, route.psn, route.port = to, c.psn, port
	c.seq, c.psn = c.seq+1, c.psn.Add(1)
	s.sent[to.cell%p4src.Cells]++
	if b.count++; b.count == BatchSize {
		b.send(s.ports)
	}
}

// send seals the records, and sends each in a WRITE.
func (b *clones) send(ports Ports) {
	icrc.Seals(b.seals[:b.count], b.records[:])
	if b.direct != nil {
		b.sendDirect()
		return
	}
	first, at := 0, 0
	for i := range b.count {
		route := &b.routes[i]
		to, r := route.stream, (*store.Record)(b.records[i*store.RecordSize:])
		va := to.address(r.Seq())
		frame := b.buffer[at:][:frameRoom]
		*(*[headSize]byte)(frame) = to.head
		tail := (*[backPSN + store.RecordSize + 4]byte)(frame[to.headLen-backPSN:])
		be.PutUint32(tail[0:], uint32(route.psn))
		be.PutUint64(tail[backPSN-backVA:], va)
		*(*store.Record)(tail[backPSN:]) = *r
		binary.LittleEndian.PutUint32(tail[backPSN+store.RecordSize-4:], b.seals[i])
		binary.LittleEndian.PutUint32(tail[backPSN+store.RecordSize:], to.icrc^crcsum.PSNAndVA(route.psn, va))
		b.frames[i] = frame[:to.headLen+store.RecordSize+4]
		at += len(b.frames[i])
		if i+1 == b.count || b.routes[i+1].port != route.port {
			ports.Send(route.port, b.frames[first:i+1])
			first = i + 1
		}
	}
	b.count = 0
}
