package collector

import (
	"slices"
	"time"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/collector/books"
)

// Status returns the books, with at most maxMissing ranges for each stream.
func (c *Collector) Status(maxMissing int) books.Status {
	c.mu.Lock()
	open := c.openStreamsLocked()
	streams := slices.Clone(c.closed.list)
	switches := c.switches.sorted()
	c.mu.Unlock()

	for i, s := range streams {
		streams[i] = s.WithMissing(maxMissing)
	}
	for _, s := range open {
		streams = append(streams, c.describeNow(s, maxMissing))
	}
	slices.SortStableFunc(streams, func(a, b books.Stream) int { return a.Opened.Compare(b.Opened) })

	status := books.Status{
		Now:        time.Now(),
		Streams:    streams,
		Switches:   switches,
		Device:     c.describeDevice(),
		ICRCKernel: icrc.Kernel(),
		Mirrors:    c.Mirrors(),
	}
	if c.history != nil {
		status.HistoryError = c.history.Err()
		status.HistoryLags = c.history.Lags()
	}
	return status
}

func (c *Collector) describeDevice() books.Device {
	d := c.engine.Device()
	return books.Device{Engine: d.Engine, Name: d.Name, Counters: d.Counters, Reason: c.config.EngineReason, Obstacle: d.Obstacle}
}

// Totals returns the sum of each switch's ledgers since this collector started, by the switch's name.
func (c *Collector) Totals() map[string]books.Totals {
	all := map[string]books.Totals{}

	// The open streams and the closed ones are taken at one moment, so that none counts twice.
	c.mu.Lock()
	open := c.openStreamsLocked()
	for name, entry := range c.switches {
		if entry.closed != nil {
			all[name] = *entry.closed
		}
	}
	unsettled := c.closed.unsettled()
	c.mu.Unlock()

	for _, s := range unsettled {
		if s.Source.IsMirror() || s.Ledger.LossUnknown {
			totals := all[s.Source.Switch]
			totals.LossUnknown = totals.LossUnknown || s.Ledger.LossUnknown
			all[s.Source.Switch] = totals
		}
	}
	for _, s := range open {
		totals := all[s.source.Switch]
		totals.AddLive(c.describe(s, s.recentProgress(0)))
		all[s.source.Switch] = totals
	}
	return all
}

// describeNow returns an open stream's books for a client, with how busy it is.
func (c *Collector) describeNow(s *stream, maxMissing int) books.Stream {
	out := c.describe(s, s.recentProgress(maxMissing))
	out.Rate, out.LastRecord = s.activity()
	return out
}

// describe returns an open stream's books, with what the history knows of it.
func (c *Collector) describe(s *stream, p progress) books.Stream {
	out := s.describe(p)
	if c.history != nil {
		out.Ledger.Unstored = min(c.history.Unstored(s.target.Epoch), p.ledger.Collected) // the history may be ahead of p
	}
	return out
}
