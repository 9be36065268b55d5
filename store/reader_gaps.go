package store

import "time"

// This file is what the reader does when a slot lacks the record due in it:
// tell a loss from a lap, and find where the writer is.

// streak describes the slots passed since the last collected record.
type streak struct {
	length uint64
	lowest uint64 // the lowest newer number seen in them, or 0

	judged, outage bool // inOutage's answer, kept for one batch
}

// skip books the number r.next, whose slot was copied to slot, as lost or
// overrun. It returns false if the record may still come.
func (r *Reader) skip(slot *Record, sealed bool) bool {
	newer, lapped := uint64(0), false
	if sealed {
		newer, lapped = r.newerThan(r.next, slot.Seq())
	}
	switch {
	case lapped:
		r.newest = max(r.newest, newer+1)
		r.limitReorder()
		if r.streak.lowest == 0 || newer < r.streak.lowest {
			r.streak.lowest = newer
		}
		r.pass(1, r.inOutage())
	case r.next >= r.final:
		return false
	case !sealed && r.beingLapped(slot):
		r.pass(1, r.inOutage())
	default:
		if sealed {
			// Left alone for 2^32 numbers, the old record would pass for a new one.
			r.ring.erase(r.next, slot)
		}
		r.pass(1, true)
	}
	r.streak.length++
	return true
}

// beingLapped reports whether a slot is half-written because the writer is
// passing over it on a later lap.
func (r *Reader) beingLapped(slot *Record) bool {
	if slot.blank() {
		return false
	}
	_, newer := r.newerThan(r.next, slot.Seq())
	return newer || slot.Seq() == uint32(r.next) && r.next > 0 && r.ring.ahead(r.next-1) > 0
}

// pass books count numbers from r.next as lost or as overrun.
func (r *Reader) pass(count uint64, lost bool) {
	if lost {
		r.ledger.lose(r.next, count)
		r.batch.Gap.Lost += count
	} else {
		r.ledger.Overrun += count
		r.batch.Gap.Overrun += count
	}
	r.next += count
}

// jump skips whole laps. After a full lap of slots with nothing to collect,
// the ring holds no number below the lowest one seen on the way.
func (r *Reader) jump() {
	if r.streak.length < r.ring.slots {
		return
	}
	target := r.final
	if r.streak.lowest != 0 {
		target = min(target, r.streak.lowest)
	}
	if target > r.next {
		r.pass(target-r.next, r.inOutage())
	}
	r.streak = streak{}
}

// inOutage reports whether overwritten slots belong to a loss longer than the
// ring, and not to a lap. They do when much of the ring is still old: then the
// writer has not gone round, it has come back somewhere else.
func (r *Reader) inOutage() bool {
	const samples = 64
	s := &r.streak
	if !s.judged {
		old := 0
		for i := range uint64(samples) {
			if r.ring.ahead(r.next+i*r.ring.slots/samples) < 0 {
				old++
			}
		}
		s.judged, s.outage = true, old >= samples/4
	}
	return s.outage
}

// adrift reports whether the switch is so far ahead that 32 bits cannot say
// how a record's number stands to the reader's.
func (r *Reader) adrift() bool { return r.told >= r.next+1<<31 }

// newerThan extends seq, found in the slot of number n, to 64 bits. It reports
// whether that is a record of a later lap.
func (r *Reader) newerThan(n uint64, seq uint32) (uint64, bool) {
	ahead := int32(seq - uint32(n))
	if uint64(uint32(ahead))&r.ring.mask != 0 {
		return 0, false // written to the wrong slot
	}
	if !r.adrift() {
		return n + uint64(ahead), ahead > 0
	}
	// Only the lap that the switch is on counts, and never the previous
	// content of the slot, which could pass for any lap.
	past := int64(int32(seq - uint32(r.told)))
	slots := int64(r.ring.slots)
	return r.told + uint64(past), past >= -slots && past < 1<<30 && int64(ahead) != -slots
}

// lookout paces the search for records beyond a gap.
type lookout struct {
	round        uint64
	active, last time.Time // when the stream last moved, and when the search last ran
}

// lookAhead probes a bounded number of slots for records beyond r.next. Each
// round tries other slots: near ones often, far ones evenly.
func (r *Reader) lookAhead(now time.Time) {
	const (
		busyFor      = time.Second
		busyInterval = 100 * time.Microsecond
		idleInterval = 200 * time.Millisecond
		near, spread = 4, 32
	)
	l := &r.lookout
	interval := idleInterval
	if now.Sub(l.active) < busyFor || max(r.told, r.newest) > r.next {
		interval = busyInterval
	}
	if since := now.Sub(l.last); since >= 0 && since < interval {
		return
	}
	l.last = now
	l.round++
	jitter := l.round * 0x9e3779b97f4a7c15 // odd, so its low bits visit every value

	before := r.newest
	for band := uint64(1); band < r.ring.slots; band *= 2 {
		// A reader that has just caught up is seldom at a long gap, and far slots are not in the cache.
		if band > near && l.active.Equal(now) && max(r.told, r.newest) == r.next {
			return
		}
		r.probe(r.next + band + jitter&(band-1))
	}
	stride := r.ring.slots / spread
	for i := range uint64(spread) {
		r.probe(r.next + i*stride + jitter&(stride-1))
	}
	for back := uint64(1); back <= 4 && r.told >= r.next+back; back++ {
		r.probe(r.told - back)
	}
	if r.newest > max(before, r.next) {
		// Close in on the writer: the nearer, the less waits for the next round.
		for step := r.ring.slots / 2; step > 0; step /= 2 {
			r.probe(r.newest - 1 + step)
		}
		l.active = now
	}
}

// probe raises r.newest if the slot of number n proves a higher count.
func (r *Reader) probe(n uint64) {
	n = r.next + (n-r.next)&r.ring.mask
	ahead := r.ring.ahead(n)
	if ahead < 0 || n+uint64(ahead) < r.newest || r.adrift() {
		return
	}
	slot := recordAt(r.copied, 0)
	*slot = *recordAt(r.ring.from(n), 0)
	if slot.Seq() == uint32(n)+uint32(ahead) && uint64(ahead)&r.ring.mask == 0 && slot.Sealed(r.ring.epoch) {
		r.newest = n + uint64(ahead) + 1
	}
}

// probeAll finds the newest record in the whole ring.
func (r *Reader) probeAll() {
	// Backwards, so that few slots beat the newest so far and need their seal checked.
	for slot := r.ring.slots; slot > 0; slot-- {
		r.probe(r.next + slot - 1)
	}
}

// resume places the reader at the oldest record of a ring that another reader
// has been through, with that reader's clock.
func (r *Reader) resume() {
	slots := r.ring.slots
	noted, clock := r.ring.noted()
	r.next = noted - min(noted, slots)
	r.probeAll()
	r.next = max(r.next, r.newest-min(r.newest, slots))
	r.newest = max(r.newest, r.next)
	r.ledger.Overrun = r.next

	// A slow stream's ring spans more than one turn of the switch's clock, so
	// walk the clock back from the noted record.
	for n := noted; n > r.next; n-- {
		if slot := recordAt(r.ring.from(n-1), 0); r.ring.ahead(n-1) == 0 {
			if gap := ticksBetween(slot.SwitchTime(), clock.Switch); max(gap, -gap) > int64(time.Minute) && slot.Sealed(r.ring.epoch) {
				clock = anchor(clock, slot)
			}
		}
	}
	r.batch.Clock, r.knownClock = clock, noted > 0
}
