package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

// Coverage says how far an answer can be trusted. It is about the time range and
// the switches that were asked for, since nobody knows which filter a lost record would have passed.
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
	End     store.Position `json:"-"`
	inexact []uint32
}

func (c *Coverage) addGap(g store.Gap, beyond bool) {
	c.Lost, c.Overrun, c.Unstored, c.Skipped = c.Lost+g.Lost, c.Overrun+g.Overrun, c.Unstored+g.Unstored, c.Skipped+g.Skipped
	c.AtMost = c.AtMost || beyond && g.Missed() > 0
}

func (c *Coverage) add(part *Coverage) {
	c.Records, c.Matched = c.Records+part.Records, c.Matched+part.Matched
	c.addGap(store.Gap{Lost: part.Lost, Overrun: part.Overrun, Unstored: part.Unstored, Skipped: part.Skipped}, part.AtMost)
	for _, epoch := range part.inexact {
		if !slices.Contains(c.inexact, epoch) { // an amended ledger is stored again
			c.inexact, c.Inexact = append(c.inexact, epoch), c.Inexact+1
		}
	}
}

// Missing returns how many records are absent against the user's will.
func (c *Coverage) Missing() uint64 { return c.Lost + c.Overrun + c.Unstored }

// Note words the coverage in a line.
func (c *Coverage) Note() string {
	n, note := units.Count, "telemetry loss: none"
	if c.Missing() > 0 {
		note = fmt.Sprintf("telemetry loss: %s%s of %s records are missing (%s lost, %s overrun, %s unstored)",
			map[bool]string{true: "up to "}[c.AtMost], n(c.Missing()), n(c.Records+c.Skipped+c.Missing()), n(c.Lost), n(c.Overrun), n(c.Unstored))
	} else if c.Damaged > 0 {
		note += " on record"
	}
	if c.Skipped > 0 {
		note += fmt.Sprintf("; the history left out %s by choice", n(c.Skipped))
	}
	if c.Damaged > 0 {
		note += fmt.Sprintf("; damaged parts of the store that could not be read: %d", c.Damaged)
	}
	if c.Inexact > 0 {
		note += fmt.Sprintf("; streams whose last records may be missing uncounted: %d", c.Inexact)
	}
	return note
}

// Extent says what the whole store covers, for a user whose question found nothing.
func (s Source) Extent(ctx context.Context) string {
	var first, last time.Time
	var count uint64
	switches := map[string]bool{}
	note := func(from, to time.Time, n int) {
		if count == 0 || from.Before(first) {
			first = from
		}
		if count == 0 || to.After(last) {
			last = to
		}
		count += uint64(n)
	}
	whole := Source{Path: s.Path}
	if history, err := store.OpenHistory(s.Path); err == nil {
		// The index has the times, and the newest segment the names.
		_ = history.Blocks(store.Selection{}, func(b store.Block) error {
			if from, to := b.Span(); b.Len() > 0 {
				note(from, to, b.Len())
				whole.After = store.Position{Segment: b.End().Segment}
			}
			return nil
		}) // the scan has reported any damage
	}
	isRing := s.IsRing()
	if isRing || len(s.Switches) > 0 {
		_, _ = whole.Each(ctx, func(b *store.Batch) error {
			if switches[b.Switch] = true; isRing && b.Len() > 0 {
				note(time.Unix(0, b.Clock.UnixNano(b.Record(0))), time.Unix(0, b.Clock.UnixNano(b.Record(b.Len()-1))), b.Len())
			}
			return nil
		})
	}
	if count == 0 {
		return s.Path + " holds no records yet"
	}
	text := fmt.Sprintf("%s covers %s to %s, with %s records", s.Path, first.UTC().Format(time.RFC3339Nano), last.UTC().Format(time.RFC3339Nano), units.Count(count))
	if len(s.Switches) > 0 {
		text += fmt.Sprintf("; its latest are from %s", strings.Trim(fmt.Sprintf("%q", slices.Sorted(maps.Keys(switches))), "[]"))
	}
	return text
}
