package store

import "time"

// This file is how the reader finds records that lie beyond a gap.

// searchState paces the search.
type searchState struct {
	round      uint64
	lastActive time.Time // when the stream last moved
	lastRun    time.Time // when the search last ran
}

// searchAhead probes a bounded number of slots for records beyond r.next. Each
// round tries other slots: near ones often, far ones evenly.
func (r *Reader) searchAhead(now time.Time) {
	const (
		busyFor      = time.Second
		busyInterval = 100 * time.Microsecond
		idleInterval = 200 * time.Millisecond

		nearSlots  = 4  // how far ahead a reader that has just caught up looks
		evenProbes = 32 // how many probes are spread over the whole ring
		tailProbes = 4  // how many of the last records in the switch's count are probed
	)
	s := &r.search
	interval := idleInterval
	if now.Sub(s.lastActive) < busyFor || r.sent() > r.next {
		interval = busyInterval
	}
	sinceRun := now.Sub(s.lastRun)
	if sinceRun >= 0 && sinceRun < interval {
		return
	}
	s.lastRun = now
	s.round++
	jitter := s.round * 0x9e3779b97f4a7c15 // odd, so its low bits visit every value
	newestBefore := r.newest

	// One probe at each distance: 1, 2 to 3, 4 to 7 and so on.
	for distance := uint64(1); distance < r.ring.slots; distance *= 2 {
		// A reader that has just caught up is seldom at a long gap, and far slots are not in the cache.
		if distance > nearSlots && s.lastActive.Equal(now) && r.sent() == r.next {
			return
		}
		r.probe(r.next + distance + jitter&(distance-1))
	}

	stride := r.ring.slots / evenProbes
	for i := range uint64(evenProbes) {
		r.probe(r.next + i*stride + jitter&(stride-1))
	}

	for back := uint64(1); back <= tailProbes && r.switchCount >= r.next+back; back++ {
		r.probe(r.switchCount - back)
	}

	if r.newest > max(newestBefore, r.next) {
		r.bisectToWriter() // so that fewer records have to wait for the next round
		s.lastActive = now
	}
}

// bisectToWriter looks for the end of the run of records that r.newest lies in.
func (r *Reader) bisectToWriter() {
	for step := r.ring.slots / 2; step > 0; step /= 2 {
		r.probe(r.newest - 1 + step)
	}
}

// probe raises r.newest if the slot of number n proves a higher count.
func (r *Reader) probe(n uint64) {
	n = r.next + (n-r.next)&r.ring.mask // the first number from r.next on that has this slot
	ahead := r.ring.ahead(n)
	if ahead < 0 {
		return
	}
	found := n + uint64(ahead)
	if found < r.newest || r.seqIsAmbiguous() {
		return
	}

	// The writer may change the slot at any time, so check a copy.
	slot := recordAt(r.copied, 0)
	*slot = *r.ring.slot(n)
	inItsSlot := uint64(ahead)&r.ring.mask == 0
	if slot.Seq() == uint32(found) && inItsSlot && slot.Sealed(r.ring.epoch) {
		r.newest = found + 1
	}
}

// probeAll finds the newest record in the whole ring.
func (r *Reader) probeAll() {
	// Backwards, so that few slots beat the newest so far and need their seal checked.
	for slot := r.ring.slots; slot > 0; slot-- {
		r.probe(r.next + slot - 1)
	}
}
