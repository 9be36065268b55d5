package softswitch

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/p4rt/crcsum"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/store"
)

// This file lets a benchmark send faster than the pipeline parses, as a chip would.
// Both ways use the first lane's stream, and count as the pipeline does.

// CountAsSent counts n packets as recorded, for a caller that places the records
// itself. It returns the first one's number.
func (s *Switch) CountAsSent(n uint64) (first uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count(s.tables.Load().lanes[0].stream, n).seq
}

// count books n records, and returns the registers as they were before.
func (s *Switch) count(to *stream, n uint64) (before cell) {
	c := s.cell(to)
	before = *c
	s.matched, s.cloned, s.sent[to.cell%p4src.Cells] = s.matched+n, s.cloned+n, s.sent[to.cell%p4src.Cells]+n
	c.seq, c.psn = c.seq+n, c.psn.Add(int(n))
	return before
}

// Flood sends one batch of frames of generated records over and over, each time with new numbers,
// times, PSNs, addresses, seals and ICRCs. The stream and its port must not change meanwhile.
func (s *Switch) Flood(ctx context.Context, rate float64, count uint64) Played {
	const timeAt, timeEnd, sealAt = 10, 16, store.RecordSize - 4
	l, le := s.tables.Load().lanes[0], binary.LittleEndian
	to, records := l.stream, make([]byte, BatchSize*store.RecordSize)
	NewGenerator(1).Records(records, 0, 0, to.epoch)
	var frames [BatchSize][]byte
	var seals [BatchSize]uint32 // for number 0 at time 0
	for i := range frames {
		r := records[i*store.RecordSize:][:store.RecordSize]
		frames[i], seals[i] = slices.Concat(to.head[:to.headLen], r, make([]byte, 4)), le.Uint32(r[sealAt:])^crcsum.Seq(uint32(i))
	}
	played, _ := Pace(ctx, rate, count, BatchSize, func(n int) (int, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		now := [timeEnd - timeAt]byte(be.AppendUint64(nil, Clock(time.Now()))[2:])
		first, byTime := s.count(to, uint64(n)), crcsum.Part(now[:], sealAt-timeEnd)
		for i, frame := range frames[:n] {
			seq, psn := uint32(first.seq)+uint32(i), first.psn.Add(i)
			tail, va := (*[backPSN + store.RecordSize + 4]byte)(frame[to.headLen-backPSN:]), to.address(seq)
			be.PutUint32(tail[0:], uint32(psn))
			be.PutUint64(tail[backPSN-backVA:], va)
			be.PutUint32(tail[backPSN:], seq)
			*(*[len(now)]byte)(tail[backPSN+timeAt:]) = now
			le.PutUint32(tail[backPSN+sealAt:], seals[i]^byTime^crcsum.Seq(seq))
			le.PutUint32(tail[backPSN+store.RecordSize:], to.icrc^crcsum.PSNAndVA(psn, va))
		}
		s.ports.Send(l.ports[0], frames[:n])
		return n, nil
	})
	return played
}
