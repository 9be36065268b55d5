package softswitch

import (
	"context"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/p4rt/crcsum"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/store"
)

// This file lets a benchmark send faster than the pipeline parses, as a chip would.
// CountAsSent and Flood both use the first lane's stream, and count as the pipeline does.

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
	s.matched += n
	s.cloned += n
	s.sent[to.cell%p4src.Cells] += n
	c.seq += n
	c.psn = c.psn.Add(int(n))
	return before
}

// Flood sends one batch of frames of generated records over and over, each time with new numbers,
// times, PSNs, addresses, seals and ICRCs. The stream and its port must not change meanwhile.
func (s *Switch) Flood(ctx context.Context, rate float64, count uint64) Played {
	const timeAt, timeEnd = 10, 16 // the switch's time in a record
	l := s.tables.Load().lanes[0]
	to := l.stream

	records := make([]byte, BatchSize*store.RecordSize)
	NewGenerator(1).Records(records, 0, 0, to.epoch)
	var frames [BatchSize][]byte
	var seals [BatchSize]uint32 // what each record's seal would be with number 0 and time 0
	for i := range frames {
		r := records[i*store.RecordSize:][:store.RecordSize]
		frames[i] = slices.Concat(to.head[:to.headLen], r, make([]byte, icrcSize))
		seals[i] = le.Uint32(r[sealAt:]) ^ crcsum.Seq(uint32(i))
	}

	played, _ := Pace(ctx, rate, count, BatchSize, func(n int) (int, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		clock := be.AppendUint64(nil, Clock(time.Now()))
		now := [timeEnd - timeAt]byte(clock[2:])
		timeCRC := crcsum.Part(now[:], sealAt-timeEnd)
		first := s.count(to, uint64(n))
		for i, frame := range frames[:n] {
			seq := uint32(first.seq) + uint32(i)
			psn := first.psn.Add(i)
			va := to.address(seq)
			tail := (*[tailSize]byte)(frame[to.headLen-tailRecord:])
			be.PutUint32(tail[tailPSN:], uint32(psn))
			be.PutUint64(tail[tailVA:], va)
			be.PutUint32(tail[tailRecord:], seq)
			*(*[len(now)]byte)(tail[tailRecord+timeAt:]) = now
			le.PutUint32(tail[tailRecord+sealAt:], seals[i]^timeCRC^crcsum.Seq(seq))
			le.PutUint32(tail[tailICRC:], to.icrc^crcsum.PSNAndVA(psn, va))
		}
		s.ports.Send(l.ports[0], frames[:n])
		return n, nil
	})
	return played
}

// RecordSource fills records with the sealed records of a stream that are numbered from first.
type RecordSource func(records []byte, first uint64, epoch uint32)

// FloodWith is Flood with the records of a source. A frame's ICRC is the same whichever sealed record it carries.
func (s *Switch) FloodWith(ctx context.Context, rate float64, count uint64, source RecordSource) Played {
	l := s.tables.Load().lanes[0]
	to := l.stream
	records := make([]byte, BatchSize*store.RecordSize)
	var frames [BatchSize][]byte
	for i := range frames {
		frames[i] = slices.Concat(to.head[:to.headLen], make([]byte, store.RecordSize+icrcSize))
	}

	played, _ := Pace(ctx, rate, count, BatchSize, func(n int) (int, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		first := s.count(to, uint64(n))
		source(records[:n*store.RecordSize], first.seq, to.epoch)
		for i, frame := range frames[:n] {
			psn := first.psn.Add(i)
			va := to.address(uint32(first.seq) + uint32(i))
			tail := (*[tailSize]byte)(frame[to.headLen-tailRecord:])
			be.PutUint32(tail[tailPSN:], uint32(psn))
			be.PutUint64(tail[tailVA:], va)
			*(*store.Record)(tail[tailRecord:]) = store.Record(records[i*store.RecordSize:])
			le.PutUint32(tail[tailICRC:], to.icrc^crcsum.PSNAndVA(psn, va))
		}
		s.ports.Send(l.ports[0], frames[:n])
		return n, nil
	})
	return played
}
