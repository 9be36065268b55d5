package softswitch

import (
	"context"
	"encoding/binary"
	"time"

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

// Flood sends one batch of generated records over and over, each time with new
// numbers, times, seals and ICRCs. Nothing else may pass through the switch meanwhile.
func (s *Switch) Flood(ctx context.Context, rate float64, count uint64) Played {
	b := &s.clones
	NewGenerator(1).Records(b.records[:], 0, 0, 1)
	played, _ := Pace(ctx, rate, count, BatchSize, func(n int) (int, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		l, now := s.tables.Load().lanes[0], Clock(time.Now())
		first := s.count(l.stream, uint64(n))
		for i := range n {
			r, route := (*store.Record)(b.records[i*store.RecordSize:]), &b.routes[i]
			be.PutUint32(r[0:], uint32(first.seq)+uint32(i))
			be.PutUint16(r[10:], uint16(now>>32))
			be.PutUint32(r[12:], uint32(now))
			binary.LittleEndian.PutUint32(r[store.RecordSize-4:], first.epoch)
			route.stream, route.psn, route.port = l.stream, first.psn.Add(i), l.ports[0]
		}
		b.count = n
		b.send(s.ports)
		return n, nil
	})
	return played
}
