package store

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const testEpoch = 0x5eed5eed

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// numbered returns record n, which holds all 64 bits of its number and is n µs into the stream.
func numbered(n uint64) *Record {
	r := new(Record)
	r.Set(&Fields{Seq: uint32(n), SwitchTime: n * 1000, IPHeader: binary.BigEndian.AppendUint64([]byte{0x45}, n)})
	r.Seal(testEpoch)
	return r
}

// bench is a ring, a writer that stands in for a NIC, and a reader whose every record is checked.
type bench struct {
	testing.TB
	ring   *Ring
	reader *Reader
	now    time.Time
	next   uint64  // what the next batch must account for
	got    uint64  // how many records were handed on
	lost   []Range // what the writer never placed whole

	dropped func(n uint64) bool // chooses the records that race leaves out
}

func newBench(t testing.TB, opts RingOptions, start uint64) *bench {
	opts.Epoch = testEpoch
	ring, err := NewRing(opts)
	check(t, err)
	t.Cleanup(func() { check(t, ring.Close()) })
	b := &bench{TB: t, ring: ring, reader: NewReader(ring, ReaderOptions{}), now: time.Unix(1e9, 0), next: start}
	// The reader starts as if it had collected every record before start.
	r := b.reader
	r.next = start
	r.newest = start
	r.final = start
	r.ledger.Collected = start
	b.got = start
	return b
}

func (b *bench) place(n uint64) { copy(b.ring.slotsFrom(n), numbered(n)[:]) }

// expectLost adds a range to the losses that the reader must name.
func (b *bench) expectLost(first, count uint64) {
	l := Ledger{Missing: b.lost}
	l.addLost(first, count)
	b.lost = l.Missing
}

func (b *bench) deliver(batch *Batch) {
	b.next += batch.Gap.Lost + batch.Gap.Overrun
	if batch.First != b.next {
		b.Fatalf("a batch starts at %d, and the gaps lead to %d", batch.First, b.next)
	}
	for i := range batch.Len() {
		if *batch.Record(i) != *numbered(b.next) {
			b.Fatalf("record %d was handed on as %x", b.next, batch.Record(i))
		}
		b.next++
		b.got++
	}
}

// poll runs the reader until it would sleep. It does so rounds times, and moves the clock by step before each.
func (b *bench) poll(rounds int, step time.Duration) {
	for range rounds {
		b.now = b.now.Add(step)
		for more := true; more; {
			more = b.reader.Poll(b.now, b.deliver)
		}
	}
}

func (b *bench) finish(sent uint64) Ledger {
	b.reader.Expect(sent)
	b.reader.Finish(b.now, b.deliver)
	l := b.reader.Ledger(MaxMissing)
	balanced := l.Sent == sent && l.Collected+l.Lost+l.Overrun == sent && l.Pending == 0
	if !balanced || l.Collected != b.got || b.next != sent {
		b.Fatalf("%d were sent and %d handed on, but the ledger is %+v", sent, b.got, l)
	}
	return l
}

// starts put the 24-bit and the 32-bit wrap inside a run.
var starts = []uint64{0, 1<<24 - 300, 1<<32 - 300, 1<<33 - 5}

func eachSeed(t *testing.T, test func(b *bench, random *rand.Rand, n uint64)) {
	for seed := range uint64(120) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			start := starts[seed%4]
			size := int64(MinRingSize) << (seed / 4 % 5)
			b := newBench(t, RingOptions{Size: size}, start)
			test(b, rand.New(rand.NewPCG(seed, 0)), start)
		})
	}
}

func TestAReaderThatKeepsUpNamesEveryLoss(t *testing.T) {
	eachSeed(t, func(b *bench, random *rand.Rand, n uint64) {
		slots := b.ring.Slots()
		for range 200 {
			count := 1 + random.Uint64N(slots/8)
			switch random.IntN(12) {
			case 0:
				b.expectLost(n, count)
			case 1: // a gap longer than the ring
				count = slots + random.Uint64N(4*slots)
				b.expectLost(n, count)
			case 2: // half-written for good
				copy(b.ring.slotsFrom(n), numbered(n)[:4+random.IntN(120)])
				count = 1
				b.expectLost(n, 1)
			case 3: // half-written when the reader looks
				copy(b.ring.slotsFrom(n), numbered(n)[:64])
				b.poll(1, time.Millisecond)
				b.place(n)
				count = 1
			case 4: // another stream's record
				stray := numbered(n)
				stray.Seal(testEpoch + 1)
				copy(b.ring.slotsFrom(n), stray[:])
				count = 1
				b.expectLost(n, 1)
			case 5: // reordered and duplicated, while the reader looks on
				for _, i := range random.Perm(int(count)) {
					b.place(n + uint64(i))
					b.poll(1, time.Microsecond)
					b.place(n + uint64(i))
				}
			default:
				for i := range count {
					b.place(n + i)
				}
			}
			// A record follows, and the reader has time to find it.
			n += count
			b.place(n)
			n++
			for i := 0; b.next < n; i++ {
				b.poll(1, 10*time.Millisecond)
				if i > 10_000 {
					b.Fatalf("the reader stays at %d of %d", b.next, n)
				}
			}
		}
		b.expectLost(n, 3) // only the switch's count can show these
		l := b.finish(n + 3)
		if !slices.Equal(l.Missing, b.lost) || l.Overrun != 0 {
			b.Errorf("overrun %d\n got %v\nwant %v", l.Overrun, l.Missing, b.lost)
		}
	})
}

func TestALappedReaderBalancesItsLedger(t *testing.T) {
	eachSeed(t, func(b *bench, random *rand.Rand, n uint64) {
		slots := b.ring.Slots()
		lossy := random.IntN(2) == 0
		for range 40 {
			for range random.Uint64N(3 * slots) {
				if !lossy || random.IntN(50) != 0 {
					b.place(n)
				}

				n++
				if random.IntN(400) == 0 { // the reader looks while a slot is being written over
					copy(b.ring.slotsFrom(n), numbered(n)[:random.IntN(128)])
					b.reader.Poll(b.now, b.deliver)
				}
			}
			if random.IntN(3) == 0 {
				b.reader.Expect(n)
			}
			b.poll(random.IntN(3), 20*time.Millisecond)
		}
		b.place(n)
		l := b.finish(n + 1)
		if l.Overrun == 0 || !lossy && l.Lost != 0 {
			b.Errorf("the ledger is %+v", l)
		}
	})
}

func TestTheSwitchsCountEndsAnOutageOfAnyLength(t *testing.T) {
	for _, outage := range []uint64{1 << 31, 1 << 32, 1<<32 + 1, 1<<40 - 17} {
		b := newBench(t, RingOptions{Size: 1 << 16}, 0)
		for n := range uint64(100) {
			b.place(n)
		}
		b.poll(1, time.Millisecond)
		back := 100 + outage
		b.reader.Expect(back)
		b.poll(5, time.Second)
		for n := back; n < back+50; n++ {
			b.place(n)
		}
		b.poll(5, time.Second)
		l := b.finish(back + 50)
		if l.Collected != 150 || !slices.Equal(l.Missing, []Range{{100, back - 1}}) {
			t.Errorf("an outage of %d gives %+v", outage, l)
		}
	}
}

func TestMissingIsCapped(t *testing.T) {
	b := newBench(t, RingOptions{Size: 32 << 20}, 0)
	for n := uint64(0); n < 2*MaxMissing+4; n += 2 {
		b.place(n)
	}

	l := b.finish(2*MaxMissing + 4)
	if len(l.Missing) != MaxMissing || !l.MissingTruncated || l.Lost != MaxMissing+2 {
		t.Errorf("%d ranges, truncated %v, lost %d", len(l.Missing), l.MissingTruncated, l.Lost)
	}
}

func TestTimesFollowTheWallClockAcrossTheSwitchsWrap(t *testing.T) {
	b := newBench(t, RingOptions{Size: MinRingSize}, 0)
	for n := range uint64(200) { // an hour apart, so the 48 bits wrap twice
		sent := time.Unix(1e9, 0).Add(time.Duration(n) * time.Hour)
		r := b.ring.slot(n)
		r.Set(&Fields{Seq: uint32(n), SwitchTime: n*uint64(time.Hour) + 12345})
		r.Seal(testEpoch)
		var got time.Time
		b.reader.Poll(sent.Add(time.Millisecond), func(b *Batch) { got = time.Unix(0, b.Clock.UnixNano(b.Record(0))) })
		if got.Sub(sent) != time.Millisecond {
			t.Fatalf("record %d was sent at %v, and shows %v", n, sent, got)
		}
	}
}

func TestReaderAllocatesNothing(t *testing.T) {
	b := newBench(t, RingOptions{Size: 1 << 20}, 0)
	for n := range b.ring.Slots() {
		b.place(n)
	}
	count := 0
	deliver := func(b *Batch) { count += b.Len() }
	allocs := testing.AllocsPerRun(50, func() { b.reader.Poll(b.now, deliver) })
	if allocs != 0 || count != 8192 {
		t.Errorf("%v allocations a poll, for %d records", allocs, count)
	}
}

func BenchmarkReader(b *testing.B) {
	rig := newBench(b, RingOptions{Size: 64 << 20}, 0)
	for n := range rig.ring.Slots() {
		rig.place(n)
	}
	b.ReportAllocs()
	b.ResetTimer()
	r := rig.reader
	for done := 0; done < b.N; done += batchSlots {
		r.Poll(rig.now, func(*Batch) {})
		if r.next == rig.ring.slots { // read the same lap again
			r.next = 0
			r.newest = 0
			r.final = 0
		}
	}
}

// race has the writer place speed records for each slot that the reader examines. It returns the runs that were collected.
func (b *bench) race(n, records uint64, speed float64) (end uint64, polls int, runs []uint64) {
	deliver := func(batch *Batch) {
		if batch.Gap != (Gap{}) || runs == nil {
			runs = append(runs, 0)
		}
		runs[len(runs)-1] += uint64(batch.Len())
		b.deliver(batch)
	}
	for end = n + records; n < end; polls++ {
		for range min(uint64(speed*batchSlots), end-n) {
			if b.dropped == nil || !b.dropped(n) {
				b.place(n)
			}
			n++
		}
		b.now = b.now.Add(5 * time.Microsecond)
		b.reader.Poll(b.now, deliver)
	}
	return end, polls, runs
}

func TestAnOverloadedReaderCollectsLongRuns(t *testing.T) {
	for i, speed := range []float64{1.1, 2, 3, 8} {
		b := newBench(t, RingOptions{Size: 4 << 20}, starts[i])
		slots := b.ring.Slots()
		sent, polls, runs := b.race(starts[i], 30*slots, speed)
		collected := b.got - starts[i]
		var inLongRuns uint64
		for _, run := range runs {
			if run >= slots/16 {
				inLongRuns += run
			}
		}
		capacity := uint64(polls * batchSlots)
		if collected < capacity*8/10 || inLongRuns < collected*9/10 {
			t.Errorf("at %v times its capacity of %d it collects %d, in the runs %v", speed, capacity, collected, runs)
		}
		l := b.finish(sent)
		if l.Lost != 0 {
			t.Errorf("at %v times its capacity it calls %d records lost", speed, l.Lost)
		}
	}
}

func TestOverloadOnALossyLinkDoesNotCollapse(t *testing.T) {
	b := newBench(t, RingOptions{Size: 4 << 20}, 0)
	b.dropped = func(n uint64) bool { return n/100%3 == 0 }
	sent, polls, _ := b.race(0, 30*b.ring.Slots(), 3)
	arrivedOfCapacity := uint64(polls*batchSlots) * 2 / 3
	if b.got < arrivedOfCapacity*7/10 {
		t.Errorf("it collects %d records, and had time for %d", b.got, arrivedOfCapacity)
	}
	b.finish(sent)
}

func TestAnOutageBehindAMovingWriterIsNoOverrun(t *testing.T) {
	for _, outage := range []uint64{1 << 15, 1<<15 + 300, 5<<15 - 100, 7<<15 + 9000} {
		b := newBench(t, RingOptions{Size: 4 << 20}, 0)
		b.race(0, 1000, 0.2)
		sent, _, _ := b.race(1000+outage, 2*b.ring.Slots(), 0.2)
		l := b.finish(sent)
		if l.Overrun != 0 || l.Lost != outage {
			t.Errorf("an outage of %d gives %+v", outage, l)
		}
	}
}

func TestAReaderThatStalledGivesUpLittle(t *testing.T) {
	for _, speed := range []float64{0, 0.1, 0.7} {
		b := newBench(t, RingOptions{Size: 4 << 20}, 0)
		slots := b.ring.Slots()
		n := uint64(0)
		for range 3 { // an earlier overload must not make the next jump longer
			n, _, _ = b.race(n, 8*slots, 4)
			b.poll(1, time.Millisecond)
			before := b.reader.ledger.Overrun
			for range 2*slots + 1000 {
				b.place(n)
				n++
			}
			n, _, _ = b.race(n, uint64(speed*float64(slots)), speed)
			b.poll(1, time.Millisecond)
			givenUp := b.reader.ledger.Overrun - before - (slots + 1000)
			if givenUp > uint64(speed*8*batchSlots) {
				t.Errorf("behind a writer at %v of its speed, it gives up %d records that were whole", speed, givenUp)
			}
		}
		b.finish(n)
	}
}

func TestALappedReaderFindsRecordsThatALaterLapLeftWhole(t *testing.T) {
	b := newBench(t, RingOptions{Size: 4 << 20}, 0)
	slots := b.ring.Slots()
	sent := slots + slots/2
	for n := range sent {
		if n != slots+5000 {
			b.place(n)
		}
	}
	b.poll(1, time.Millisecond)
	l := b.finish(sent)
	if l.Collected != slots || l.Lost != 1 {
		t.Errorf("the ring holds %d records, one of them of the first lap, and the ledger is %+v", slots, l)
	}
}

func TestRecordsThatEndAGapOfAboutOneLapAreCollected(t *testing.T) {
	const slots = 8192
	for _, gap := range []uint64{slots - 1, slots, slots + 1, slots + 156, slots + 300, 2 * slots} {
		b := newBench(t, RingOptions{Size: slots * RecordSize}, 0)
		for n := range uint64(100) {
			b.place(n)
		}
		back := 100 + gap
		b.reader.Settle(b.now, slots, b.deliver) // most slots are seen to be empty before the records come
		b.reader.Settle(b.now, back-50, b.deliver)
		for n := back; n < back+1000; n++ {
			b.place(n)
		}
		l := b.finish(back + 1000)
		if l.Collected != 1100 {
			t.Errorf("a gap of %d gives %+v", gap, l)
		}
	}
}
