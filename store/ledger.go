package store

// MaxMissing is the most ranges that a Ledger lists.
const MaxMissing = 1 << 16

// Range is the record numbers from Range[0] through Range[1].
type Range [2]uint64

// Ledger accounts for every record of a stream:
//
//	Sent = Collected + Lost + Overrun + Pending
type Ledger struct {
	// Sent is the switch's count, or the newest number seen plus one if that is more.
	Sent uint64 `json:"sent"`
	// Collected records were read whole and handed on.
	Collected uint64 `json:"collected"`
	// Lost records never reached the ring.
	Lost uint64 `json:"lost"`
	// Overrun records were skipped because the reader was lapped. Whether they
	// arrived is unknown.
	Overrun uint64 `json:"overrun"`
	// Pending records are unread or may still arrive.
	Pending uint64 `json:"pending"`

	// Missing lists the lost records in order, up to MaxMissing ranges.
	Missing          []Range `json:"missing"`
	MissingTruncated bool    `json:"missing_truncated"`
}

// Add books a batch, or the part of it that lies past those booked so far. It
// rebuilds the ledger of a stream whose reader has gone, and leaves nothing pending.
func (l *Ledger) Add(b *Batch) {
	next := l.Sent - l.Pending
	if gap := b.First - min(b.First, next); gap > 0 {
		read := min(gap, b.Gap.Unstored+b.Gap.Skipped)
		overrun := min(gap-read, b.Gap.Overrun)
		if l.Collected, l.Overrun = l.Collected+read, l.Overrun+overrun; gap > read+overrun {
			l.lose(next, gap-read-overrun)
		}
		next = b.First
	}
	end := max(next, b.First+uint64(b.Len()))
	l.Collected, l.Sent, l.Pending = l.Collected+end-next, end, 0
}

// lose books count records from first as lost.
func (l *Ledger) lose(first, count uint64) {
	l.Lost += count
	last := len(l.Missing) - 1
	switch {
	case last >= 0 && l.Missing[last][1]+1 == first:
		l.Missing[last][1] += count
	case len(l.Missing) < MaxMissing:
		l.Missing = append(l.Missing, Range{first, first + count - 1})
	default:
		l.MissingTruncated = true
	}
}
