package store

import (
	"slices"
	"sort"
	"time"

	"github.com/ringtap/ringtap/icrc"
)

const (
	// batchSlots is the most slots that one Poll examines. The copy fits the
	// first-level cache.
	batchSlots = 256

	// DefaultGrace is how long a record may arrive after a later one.
	DefaultGrace = 50 * time.Millisecond

	// countGrace is how long a record that only the switch's counter knows of
	// may take to arrive. It is long because an engine's queue may hold it.
	countGrace = 2 * time.Second

	// maxReorder is how many later records may overtake one, however fast they come.
	maxReorder = 1 << 15
)

// ReaderOptions configures a Reader. The zero value reads a live stream from its start.
type ReaderOptions struct {
	// Grace is how long a record may arrive after a later one. Zero means DefaultGrace.
	Grace time.Duration

	// Clock, if set, is the known time of the switch's clock near the first
	// record. Successive records must then lie within ClockReach of each other.
	// Otherwise the reader estimates the clock from when it reads records.
	Clock *Clock
}

// Reader takes the records out of a ring, in order, and keeps the ledger.
//
// Nothing tells it that a slot was written. It copies slots out and checks the
// copy: a slot holds record n when its seal is good and its number is n. An
// older number means not yet, or lost; a newer one means it was lapped.
//
// A Ring has one Reader, and a Reader is not safe for concurrent use.
type Reader struct {
	ring  *Ring
	grace time.Duration

	// Record numbers. A count is one more than the highest number that it covers.
	next   uint64 // the first number that is not in the books
	newest uint64 // the count proved by records seen in the ring
	told   uint64 // the count relayed from the switch
	final  uint64 // absent records below this are lost

	seenWait, toldWait wait
	streak             streak
	lookout            lookout

	ledger     Ledger
	batch      Batch // its Gap gathers until records follow
	knownClock bool
	offset     offsetEstimate

	copied []byte
	sums   []uint32
}

// wait is a count that becomes final once it has stood for a grace period.
type wait struct {
	count uint64
	since time.Time
}

// NewReader returns the reader of ring. On a ring from OpenRing it starts at
// the oldest record there, and books all earlier numbers as overrun.
func NewReader(ring *Ring, opts ReaderOptions) *Reader {
	r := &Reader{
		ring:   ring,
		grace:  opts.Grace,
		batch:  Batch{Switch: ring.Switch(), Epoch: ring.Epoch()},
		copied: make([]byte, batchSlots*RecordSize),
		sums:   make([]uint32, batchSlots),
	}
	if r.grace == 0 {
		r.grace = DefaultGrace
	}
	if ring.readOnly {
		r.resume()
	}
	if opts.Clock != nil {
		r.batch.Clock, r.knownClock = *opts.Clock, true
	}
	return r
}

// Poll does a bounded amount of work and calls deliver with each run of
// records that it collects. It reports whether to poll again at once; if not,
// the caller should sleep a little. It does not block, and allocates only to
// lengthen the list of missing records.
func (r *Reader) Poll(now time.Time, deliver func(*Batch)) (more bool) {
	if r.read(now, deliver) {
		return true
	}
	r.lookAhead(now)
	r.ageGaps(now)
	if r.next < r.final {
		return true
	}
	r.reportGap(now, deliver)
	return false
}

// Expect tells the reader that the switch has sent at least this many records.
// Only so can it count a loss that no later record follows, or find its place
// after an outage of more than 2^31 records.
func (r *Reader) Expect(sent uint64) { r.told = max(r.told, sent) }

// Settle reads up to record number sent and gives no more grace to those
// before it: the caller knows that they have arrived or never will.
func (r *Reader) Settle(now time.Time, sent uint64, deliver func(*Batch)) {
	r.Expect(sent)
	r.final = max(r.final, sent)
	for r.next < r.final {
		r.read(now, deliver)
	}
	r.reportGap(now, deliver)
}

// Finish reads all that is left in a ring that nothing writes any more.
// Afterwards no record is pending.
func (r *Reader) Finish(now time.Time, deliver func(*Batch)) {
	r.probeAll()
	r.Settle(now, max(r.told, r.newest), deliver)
}

// Progress returns how many records are in the books, and the newest number
// seen in the ring plus one.
func (r *Reader) Progress() (settled, newest uint64) { return r.next, r.newest }

// Ledger returns the books as they stand, with at most maxMissing ranges.
func (r *Reader) Ledger(maxMissing int) Ledger {
	l := r.ledger
	l.Sent = max(r.told, r.newest)
	l.Pending = l.Sent - r.next
	if len(l.Missing) > maxMissing {
		l.Missing, l.MissingTruncated = l.Missing[:maxMissing], true
	}
	l.Missing = slices.Clone(l.Missing)
	return l
}

// read books one batch of slots, and reports whether more may be waiting.
func (r *Reader) read(now time.Time, deliver func(*Batch)) bool {
	n, full := r.batchSize()
	sums := r.sums[:n]
	icrc.CopySeals(sums, r.copied, r.ring.from(r.next))
	r.streak.judged = false
	for i := 0; i < n; {
		if run := r.runLength(i, sums); run > 0 {
			r.collect(now, r.copied[i*RecordSize:][:run*RecordSize], deliver)
			i += run
			continue
		}
		if !r.skip(recordAt(r.copied, i), sums[i] == r.ring.epoch) {
			return false
		}
		i++
	}
	r.jump()
	return full
}

// batchSize returns how many slots are worth copying, and whether that is as
// many as a batch can hold. It looks at numbers alone, to stay off the cache
// lines that the writer is about to fill.
func (r *Reader) batchSize() (n int, full bool) {
	ready := func(i int) bool { return r.next+uint64(i) < r.final || r.ring.ahead(r.next+uint64(i)) >= 0 }
	most := int(min(batchSlots, r.ring.slots-r.next&r.ring.mask))
	switch {
	case !ready(0):
		return 0, false
	case ready(most - 1):
		return most, true
	}
	return sort.Search(most-1, func(i int) bool { return !ready(i) }), false
}

// runLength returns how many copied slots from i on hold the records due in them.
func (r *Reader) runLength(i int, sums []uint32) int {
	if r.adrift() {
		return 0
	}
	epoch, seq := r.ring.epoch, uint32(r.next)
	rest := r.copied[i*RecordSize:]
	for j, sum := range sums[i:] {
		if sum != epoch || recordAt(rest, j).Seq() != seq+uint32(j) {
			return j
		}
	}
	return len(sums) - i
}

// collect books a run of records and hands it on.
func (r *Reader) collect(now time.Time, records []byte, deliver func(*Batch)) {
	b := &r.batch
	for len(records) > 0 {
		n := len(records) / RecordSize
		if r.knownClock {
			n = r.followClock(records)
		} else {
			b.Clock = r.offset.observe(now.UnixNano(), recordAt(records, n-1))
		}
		b.First, b.Records = r.next, records[:n*RecordSize]
		r.next += uint64(n)
		r.ledger.Collected += uint64(n)
		deliver(b)
		b.Gap, b.GapStart, records = Gap{}, b.Clock.UnixNano(b.Record(n-1)), records[n*RecordSize:]
		if r.knownClock {
			b.Clock = anchor(b.Clock, b.Record(n-1))
		}
	}
	r.ring.note(r.next, b.Clock)
	r.newest = max(r.newest, r.next)
	r.streak = streak{}
	r.lookout.active = now
	r.toldWait.since = now
}

// followClock anchors the batch's clock at the first record and returns how
// many records lie near enough to share it.
func (r *Reader) followClock(records []byte) int {
	r.batch.Clock = anchor(r.batch.Clock, recordAt(records, 0))
	start := r.batch.Clock.Switch
	previous, elapsed := start, int64(0)
	n := len(records) / RecordSize
	for i := 1; i < n; i++ {
		t := recordAt(records, i).SwitchTime()
		if elapsed += ticksBetween(previous, t); elapsed != ticksBetween(start, t) {
			return i
		}
		previous = t
	}
	return n
}

func anchor(c Clock, r *Record) Clock { return Clock{Wall: c.UnixNano(r), Switch: r.SwitchTime()} }

// reportGap hands on a gap that no record has followed.
func (r *Reader) reportGap(now time.Time, deliver func(*Batch)) {
	b := &r.batch
	if b.Gap == (Gap{}) {
		return
	}
	if !r.knownClock {
		b.Clock = Clock{Wall: now.UnixNano()}
	}
	b.First, b.Records = r.next, nil
	deliver(b)
	b.Gap = Gap{}
}

// ageGaps makes losses final once their grace has run out.
func (r *Reader) ageGaps(now time.Time) {
	r.final = max(r.final, r.seenWait.due(now, r.grace, r.next, r.newest), r.toldWait.due(now, countGrace, r.next, r.told))
	r.limitReorder()
}

// limitReorder ends the grace of records that too many have overtaken, so that
// waiting for one never lets the writer lap the reader.
func (r *Reader) limitReorder() {
	if window := min(r.ring.slots/4, maxReorder); r.newest > window {
		r.final = max(r.final, r.newest-window)
	}
}

// due returns the count that has waited long enough, or 0. When the reader has
// passed the count that was waiting, latest takes its place.
func (w *wait) due(now time.Time, grace time.Duration, next, latest uint64) uint64 {
	if w.count <= next {
		*w = wait{count: latest, since: now}
	}
	if now.Sub(w.since) < grace {
		return 0
	}
	return w.count
}
