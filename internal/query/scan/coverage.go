package scan

import "github.com/ringtap/ringtap/store"

// Coverage says how far an answer can be trusted. It is about the time range and the
// switches that were asked for, since nobody knows which filter a lost record would have passed.
type Coverage struct {
	// Records are there, and Matched of them passed the filter.
	Records  uint64 `json:"records"`
	Matched  uint64 `json:"matched"`
	Lost     uint64 `json:"lost"`
	Overrun  uint64 `json:"overrun"`
	Unstored uint64 `json:"unstored"`
	// Skipped records were left out of the history by choice.
	Skipped uint64 `json:"skipped"`
	// AtMost means that a gap reaches beyond the time range, and is counted whole.
	AtMost bool `json:"at_most"`
	// Damaged counts the parts of the store that could not be read.
	Damaged int `json:"damaged"`
	// Inexact counts the streams that closed without an exact ledger.
	Inexact int `json:"inexact_streams"`
	// End is where the scan of a history ended.
	End store.Position `json:"-"`

	inexact map[uint32]bool // by epoch, since an amended ledger is stored again
}

// Missing returns how many records are absent against the user's will.
func (c *Coverage) Missing() uint64 { return c.Lost + c.Overrun + c.Unstored }

func (c *Coverage) add(p *Part) {
	c.Records += p.inRange
	for i := range p.Batches {
		b := &p.Batches[i]
		c.Matched += uint64(b.Len())
		c.Lost += b.Gap.Lost
		c.Overrun += b.Gap.Overrun
		c.Unstored += b.Gap.Unstored
		c.Skipped += b.Gap.Skipped
	}
	c.AtMost = c.AtMost || p.gapBeyondRange

	if p.Ledger != nil && !p.Ledger.Exact {
		if c.inexact == nil {
			c.inexact = map[uint32]bool{}
		}
		c.inexact[p.Ledger.Epoch] = true
		c.Inexact = len(c.inexact)
	}
}
