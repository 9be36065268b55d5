package judge

import "time"

// Record is a row of `collector query`, or of Parquet's records.
type Record struct {
	Seq    uint64
	Packet uint32 `json:"tcp_seq"`
	Time   time.Time
}

// Coverage is what an answer says of itself.
type Coverage struct {
	Records, Lost, Overrun, Unstored, Removed uint64
	AtMost                                    bool `json:"at_most"`

	Inexact int `json:"inexact_streams"`
	Open    int `json:"open_streams"`

	Damaged         int
	RemovedSegments int  `json:"removed_segments"`
	OlderRemoved    bool `json:"older_removed"`
}

// Missing returns how many records the answer counts as absent.
func (c Coverage) Missing() uint64 { return c.Lost + c.Overrun + c.Unstored + c.Removed }

// AdmitsRemoval reports whether the answer says that a part of the history has gone, which it could not count.
func (c Coverage) AdmitsRemoval() bool {
	return c.Damaged > 0 || c.RemovedSegments > 0 || c.OlderRemoved
}

func (c Coverage) admitsShortfall() bool { return c.AdmitsRemoval() || c.Inexact > 0 || c.Open > 0 }

// History is the records of a collector's history, each matched to its frame.
type History struct {
	truth     *Truth
	collector string
	records   []Record
	stored    map[uint32]bool // by packet
}

// History checks that each record was sent to the collector under that number, and is there once.
func (t *Truth) History(collector string, records []Record) (*History, error) {
	numbers := map[uint32]uint64{}
	for _, s := range t.Streams {
		for number, f := range s.Frames {
			if s.Collector == collector {
				numbers[f.Packet] = uint64(number)
			}
		}
	}

	var v verdict
	h := &History{truth: t, collector: collector, records: records, stored: map[uint32]bool{}}
	for _, r := range records {
		number, sent := numbers[r.Packet]
		if !sent || number != r.Seq {
			v.lie(ErrInvented, "packet %d was not sent to %s as record %d", r.Packet, collector, r.Seq)
		}
		if h.stored[r.Packet] {
			v.lie(ErrTwice, "packet %d is stored twice", r.Packet)
		}
		h.stored[r.Packet] = true
	}
	return h, v.err()
}

// Range is the times from From up to To. The zero value is all times.
type Range struct{ From, To time.Time }

// has reports whether a time lies in the range, once that is widened by a margin at each end.
func (r Range) has(at time.Time, margin time.Duration) bool {
	return r == Range{} || !at.Before(r.From.Add(-margin)) && at.Before(r.To.Add(margin))
}

func (h *History) absent(r Range, margin time.Duration) uint64 {
	return h.truth.count(h.collector, func(f Frame) bool { return !h.stored[f.Packet] && r.has(f.At, margin) })
}

// Answer checks the coverage of an answer about a range of the history.
func (h *History) Answer(r Range, c Coverage) error {
	var v verdict
	var there uint64
	for _, record := range h.records {
		if r.has(record.Time, 0) {
			there++
		}
	}
	if c.Records != there {
		v.lie(ErrContradiction, "%d records are there, and the coverage is %+v", there, c)
	}

	least := h.absent(r, -h.truth.Slack)
	most := h.absent(r, h.truth.Slack)
	if c.AtMost {
		most = h.absent(Range{}, 0)
	}
	if c.Missing() > most {
		v.lie(ErrInvented, "at most %d records are absent, and the coverage is %+v", most, c)
	}
	if c.Missing() < least && !c.admitsShortfall() {
		v.lie(ErrHidden, "at least %d records are absent, and the coverage is %+v", least, c)
	}
	return v.err()
}

// LiveAnswer checks the coverage of an answer about a whole history, which was read during a range of time while it was written.
func (t *Truth) LiveAnswer(collector string, during Range, c Coverage) error {
	var v verdict
	least := t.count(collector, func(f Frame) bool { return f.At.Before(during.From.Add(-t.Slack)) })
	most := t.count(collector, func(f Frame) bool { return f.At.Before(during.To.Add(t.Slack)) })
	accounted := c.Records + c.Missing()
	if accounted > most {
		v.lie(ErrInvented, "at most %d records had been sent, and the coverage is %+v", most, c)
	}
	if accounted < least && !c.admitsShortfall() {
		v.lie(ErrHidden, "at least %d records had been sent, and the coverage is %+v", least, c)
	}
	return v.err()
}

// Ledger checks a stream's last ledger against the records. With erased, some may have gone since it was written.
func (h *History) Ledger(l Ledger, erased bool) error {
	var v verdict
	var frames []Frame
	if s := h.truth.Streams[l.Epoch]; s != nil {
		frames = s.Frames
	}
	stored := h.storedOf(frames)
	claimed := l.Collected - l.Unstored
	if stored > claimed {
		v.lie(ErrTwice, "%d records are stored, and the ledger is %+v", stored, l)
	}
	if stored < claimed && !erased {
		v.lie(ErrHidden, "%d records are stored, and the ledger is %+v", stored, l)
	}
	for _, r := range l.Missing {
		end := min(r[1]+1, uint64(len(frames)))
		found := h.storedOf(frames[min(r[0], end):end])
		if found > 0 {
			v.lie(ErrTwice, "%d records of the missing range %v of stream %s are stored", found, r, l.Epoch)
		}
	}
	return v.err()
}

func (h *History) storedOf(frames []Frame) (n uint64) {
	for _, f := range frames {
		if h.stored[f.Packet] {
			n++
		}
	}
	return n
}
