package collector

import (
	"maps"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/platform/names"
)

// SyncRequest is what a controller has read from a switch.
type SyncRequest struct {
	Switch string
	// Counters is nil if the controller only asks for the switch's streams.
	Counters *books.SwitchCounters
	// Sent is the frames sent, by epoch. It renews the streams that it names.
	Sent map[uint32]uint64
}

func (r SyncRequest) check() error {
	if err := names.Check(r.Switch); err != nil {
		return refuse(ErrInvalid, "switch: %w", err)
	}
	for _, sent := range r.Sent {
		if sent > books.MaxCount {
			return refuse(ErrInvalid, "sent %d cannot be a switch's count", sent)
		}
	}
	return nil
}

// SyncSwitch takes a switch's counts. It returns the switch's streams that have a ring, and then those
// that await their final counts, all without their missing ranges. The error is ErrInvalid.
func (c *Collector) SyncSwitch(req SyncRequest) (streams []books.Stream, err error) {
	if err := req.check(); err != nil {
		return nil, err
	}
	if req.Counters != nil {
		c.keepCounters(req.Switch, *req.Counters)
	}

	for _, s := range c.openStreams() {
		if s.source.Switch != req.Switch {
			continue
		}
		if sent, named := req.Sent[s.target.Epoch]; named {
			s.renew(sent)
		}
		streams = append(streams, c.describe(s, 0))
	}
	for _, s := range c.awaitingCount() {
		if s.Source.Switch == req.Switch {
			streams = append(streams, s.WithMissing(0))
		}
	}
	return streams, nil
}

func (c *Collector) keepCounters(name string, counters books.SwitchCounters) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.switches.entry(name)
	entry.Counters = &counters
	entry.Relayed = time.Now()
}

// switchTable is the switches on the books, by name. The collector's mu guards it.
type switchTable map[string]*switchEntry

type switchEntry struct {
	books.Switch
	closed *books.Totals // of the streams that this collector has closed; nil before the first
}

// entry returns a switch, and puts it on the books if it is new. In a full table it
// takes the place of the switch whose counters were relayed longest ago.
func (t switchTable) entry(name string) *switchEntry {
	if entry, ok := t[name]; ok {
		return entry
	}
	if len(t) >= MaxSwitches {
		entries := slices.Collect(maps.Values(t))
		oldest := slices.MinFunc(entries, func(a, b *switchEntry) int { return a.Relayed.Compare(b.Relayed) })
		delete(t, oldest.Name)
	}
	t[name] = &switchEntry{Switch: books.Switch{Name: name}}
	return t[name]
}

// sorted returns the switches in the order of their names.
func (t switchTable) sorted() (switches []books.Switch) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		switches = append(switches, t[name].Switch)
	}
	return switches
}

func (e *switchEntry) closedTotals() *books.Totals {
	if e.closed == nil {
		e.closed = new(books.Totals)
	}
	return e.closed
}
