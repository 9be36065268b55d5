package store

// This file is how a reader that has been lapped gets away from the writer.
//
// The oldest record in the ring is the next to be overwritten. A reader that goes on from there, and is slower
// than the writer, never finds a whole record again. So it gives up some records, and starts again ahead of the writer.

const (
	// leadGrowth is how many times longer the lead gets when it was not enough.
	leadGrowth = 4
	// maxLeadShare limits the lead to one part in so many of the ring. In a lasting overload
	// the lead sets how long the unbroken runs are, and not how many records are collected.
	maxLeadShare = 2
)

// overloadState lasts from when the reader is lapped until it has emptied the ring.
type overloadState struct {
	// lapped says that the batch being examined had a slot that was written over.
	lapped bool
	// newest is the count that the writer had reached when the reader was last lapped, or 0.
	newest uint64
	// lead is how many whole records the next jump gives up.
	lead uint64
}

// escapeWriter is called after a batch in which slots were found written over. It jumps only while the
// writer moves. One that stands still leaves time to look in every slot, so no record is given up.
func (r *Reader) escapeWriter() {
	r.bisectToWriter()
	o := &r.overload
	writerMoves := o.newest != 0 && r.newest > o.newest
	o.newest = r.newest
	if !writerMoves {
		return
	}

	slots := r.ring.slots
	oldest := r.newest - min(r.newest, slots)
	if oldest > r.next {
		r.skipOverwritten(oldest - r.next)
	}
	r.giveUpLead(oldest + o.lead)
	r.skipped = skippedSlots{}
	o.lead = min(max(leadGrowth*o.lead, batchSlots), slots/maxLeadShare)
}

// giveUpLead counts the records before number end as overrun. If much has
// been lost on the way to the ring, it looks at each slot's number to tell which.
func (r *Reader) giveUpLead(end uint64) {
	if r.next < end && !r.inOutage() {
		r.skipOverrun(end - r.next)
	}
	for r.next < end {
		if r.ring.ahead(r.next) < 0 {
			r.ring.eraseOlder(r.next)
			r.skipLost(1)
		} else {
			r.skipOverrun(1)
		}
	}
}
