package store

import "time"

// This file is what the reader does when a slot lacks the record due in it:
// it waits out the grace period, and tells a loss from a lap.

// skippedSlots describes the slots skipped since the last collected record.
type skippedSlots struct {
	count       uint64
	final       uint64 // the reader's final count when the first was skipped
	lowestNewer uint64 // the lowest number of a later lap seen in them, or 0

	// inOutage's answer, kept for one batch.
	outageKnown bool
	outage      bool
}

// skipAbsent counts as lost the next records whose grace is over, for as long as their slots are blank or
// have an older number. It reports whether that was a whole batch. No seal needs checking, so
// a loss costs less than a record, and a reader that shares a core does not deepen an overload.
func (r *Reader) skipAbsent() bool {
	if r.next >= r.final || r.seqIsAmbiguous() {
		return false
	}
	slots := r.ring.recordsFrom(r.next)
	slots = slots[:min(uint64(len(slots)), r.final-r.next, batchSlots)]
	count := uint64(olderSlots(slots, uint32(r.next)))
	if count == 0 {
		return false
	}

	// A pass of its own, since each erasure would otherwise make the next slot's cache miss wait.
	for i := range count {
		if !slots[i].blank() {
			r.ring.eraseOlder(r.next + i)
		}
	}
	r.skipLost(count)
	r.noteSkipped(count)
	r.skipLaps()
	return count == uint64(len(slots))
}

// olderSlots returns how many leading slots are blank, or have a lower number than is due in them, which is seq in the first.
func olderSlots(slots []Record, seq uint32) int {
	for i := range slots {
		// A choice without a branch, since blank slots and old ones may alternate in any way.
		ahead := int32(slots[i].Seq() - seq)
		if slots[i].blank() {
			ahead = -1
		}
		if ahead >= 0 {
			return i
		}
		seq++
	}
	return len(slots)
}

// skipSlot counts the number r.next, whose slot was copied to slot, as lost or
// overrun. It returns false if the record may still come.
func (r *Reader) skipSlot(slot *Record, sealed bool) bool {
	var newer uint64
	var lapped bool
	if sealed {
		newer, lapped = r.newerThan(r.next, slot.Seq())
	}

	switch {
	case lapped:
		r.newest = max(r.newest, newer+1)
		r.limitReorder()
		if r.skipped.lowestNewer == 0 || newer < r.skipped.lowestNewer {
			r.skipped.lowestNewer = newer
		}
		r.skipOverwritten(1)
	case r.next >= r.final:
		return false
	case !sealed && r.beingLapped(slot):
		r.skipOverwritten(1)
	default:
		if sealed {
			// Left alone for 2^32 numbers, the old record would be taken for a new one.
			r.ring.erase(r.next, slot)
		}
		r.skipLost(1)
	}
	r.noteSkipped(1)
	return true
}

// beingLapped reports whether a slot is half-written because the writer is
// writing over it on a later lap.
func (r *Reader) beingLapped(slot *Record) bool {
	if slot.blank() {
		return false
	}
	_, newer := r.newerThan(r.next, slot.Seq())
	if newer {
		return true
	}
	// The slot's number may be the part that is not yet written over. Then the slot before it shows the later lap.
	return slot.Seq() == uint32(r.next) && r.next > 0 && r.ring.ahead(r.next-1) > 0
}

// skipLost counts count numbers from r.next as lost.
func (r *Reader) skipLost(count uint64) {
	r.ledger.addLost(r.next, count)
	r.batch.Gap.Lost += count
	r.next += count
}

// skipOverwritten counts count numbers from r.next, whose slots later records
// have taken: as lost in an outage, and otherwise as overrun.
func (r *Reader) skipOverwritten(count uint64) {
	r.overload.lapped = true
	if r.inOutage() {
		r.skipLost(count)
		return
	}
	r.skipOverrun(count)
}

// skipOverrun counts count numbers from r.next as overrun.
func (r *Reader) skipOverrun(count uint64) {
	r.ledger.Overrun += count
	r.batch.Gap.Overrun += count
	r.next += count
}

func (r *Reader) noteSkipped(slots uint64) {
	if r.skipped.count == 0 {
		r.skipped.final = r.final
	}
	r.skipped.count += slots
}

// skipLaps skips whole laps at once. After a full lap of slots with nothing to collect, the ring holds no number below the
// lowest one seen on the way. That is proved only for the records that were due when the lap began: later ones may have come since.
func (r *Reader) skipLaps() {
	if r.skipped.count < r.ring.slots {
		return
	}
	target := r.skipped.final
	if r.skipped.lowestNewer != 0 {
		target = min(target, r.skipped.lowestNewer)
	}
	if target > r.next {
		r.skipOverwritten(target - r.next)
	}
	r.skipped = skippedSlots{}
}

// inOutage reports whether overwritten slots belong to a loss longer than the
// ring, and not to a lap. They do when much of the ring is still old: then the
// writer has not gone round, it has come back somewhere else.
func (r *Reader) inOutage() bool {
	if !r.skipped.outageKnown {
		r.skipped.outage = r.manySlotsAreOld()
		r.skipped.outageKnown = true
	}
	return r.skipped.outage
}

// manySlotsAreOld samples the ring, and reports whether a quarter of it or more is blank or from an earlier lap.
func (r *Reader) manySlotsAreOld() bool {
	const samples = 64
	old := 0
	for i := range uint64(samples) {
		if r.ring.ahead(r.next+i*r.ring.slots/samples) < 0 {
			old++
		}
	}
	return old >= samples/4
}

// seqIsAmbiguous reports whether the switch is so far ahead that a record's 32
// bits cannot say whether it comes before or after r.next.
func (r *Reader) seqIsAmbiguous() bool { return r.switchCount >= r.next+1<<31 }

// newerThan extends seq, found in the slot of number n, to 64 bits. It reports
// whether that is a record of a later lap.
func (r *Reader) newerThan(n uint64, seq uint32) (uint64, bool) {
	ahead := int32(seq - uint32(n))
	if uint64(uint32(ahead))&r.ring.mask != 0 {
		return 0, false // written to the wrong slot
	}
	if !r.seqIsAmbiguous() {
		return n + uint64(ahead), ahead > 0
	}

	// Place the number by the switch's count. Only a record from the switch's last lap or
	// later counts, and never the slot's previous content, which could be taken for any lap.
	slots := int64(r.ring.slots)
	pastCount := int64(int32(seq - uint32(r.switchCount)))
	nearCount := pastCount >= -slots && pastCount < 1<<30
	previousContent := int64(ahead) == -slots
	return r.switchCount + uint64(pastCount), nearCount && !previousContent
}

// graceTimer holds a count of records that becomes final after a grace period.
type graceTimer struct {
	count uint64
	since time.Time
}

// expireGrace makes losses final once their grace has run out.
func (r *Reader) expireGrace(now time.Time) {
	byRing := r.newestTimer.due(now, r.grace, r.next, r.newest)
	bySwitch := r.switchCountTimer.due(now, switchCountGrace, r.next, r.switchCount)
	r.final = max(r.final, byRing, bySwitch)
	r.limitReorder()
}

// limitReorder ends the grace of records that too many have overtaken, so that
// waiting for one never lets the writer lap the reader.
func (r *Reader) limitReorder() {
	window := min(r.ring.slots/4, maxReorder)
	if r.newest > window {
		r.final = max(r.final, r.newest-window)
	}
}

// due returns the count that has waited long enough, or 0. When the reader has
// passed the count that was waiting, latest takes its place.
func (t *graceTimer) due(now time.Time, grace time.Duration, next, latest uint64) uint64 {
	if t.count <= next {
		*t = graceTimer{count: latest, since: now}
	}
	if now.Sub(t.since) < grace {
		return 0
	}
	return t.count
}
