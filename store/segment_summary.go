package store

import (
	"net/netip"
	"sync"
	"time"

	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/summary"
)

// This file is a segment's summary: its filter, its totals and its outline, and how to find its flows. A segment has none
// while it is not finished, or if it has records in any encoding but by flows.

// AddressFilter tells which addresses are surely not in the records of a segment or a block. The zero value rules out none.
type AddressFilter struct{ filter summary.Filter }

// MayHaveAddress is false only if no record has this source or destination.
func (f AddressFilter) MayHaveAddress(addr netip.Addr) bool {
	return !addr.IsValid() || f.filter.MayHave(codec.HostHash(addr))
}

// MayHaveEndpoint is false only if no record has this address and port at the same end.
func (f AddressFilter) MayHaveEndpoint(end netip.AddrPort) bool {
	return !end.IsValid() || f.filter.MayHave(codec.EndHash(end))
}

// Filter reads the segment's filter. If it has none, or there is an error, the filter rules out nothing.
// The errors are those of Block.Read.
func (s *Segment) Filter() (f AddressFilter, err error) {
	_, err = s.readSummary(kindFilter, func(packed []byte) (err error) {
		f.filter, err = summary.ReadFilter(packed)
		return err
	})
	return f, err
}

// PortTotal is what a segment holds of one port of a switch in one second.
type PortTotal struct {
	Switch string
	// Port is the egress port, or the ingress port if the packets had none and were TapOnly. It is 65535 if neither is known.
	Port    uint16
	TapOnly bool
	// Kind is the records' byte of version and flags, without the two flags of version 1. Each kind has totals of its own.
	Kind uint8
	// Second is the records' wall time, in whole seconds since the Unix epoch.
	Second int64

	// Bytes adds up the frames' lengths.
	Packets, Bytes uint64
	MaxLatency     time.Duration
	MaxQueueDepth  uint32
	// These are set if none of the records has that value. Its maximum is then 0.
	NoLatency, NoQueueDepth bool
}

// Maxima is the highest latency and queue depth of some records.
type Maxima struct {
	// Latency is in ns.
	Latency, QueueDepth uint32
	// These are set if any of the records has that value. Otherwise its maximum is 0.
	HasLatency, HasQueueDepth bool
}

// maximaOf takes the maxima as they are stored, for records that have the version and the flags of kind.
func maximaOf(kind *Record, latency, queueDepth uint32) Maxima {
	m := Maxima{Latency: latency, QueueDepth: queueDepth, HasLatency: true, HasQueueDepth: true}
	if kind.isSoftware() { // each is stored plus one
		m = Maxima{Latency: max(latency, 1) - 1, QueueDepth: max(queueDepth, 1) - 1, HasLatency: latency > 0, HasQueueDepth: queueDepth > 0}
	}
	if kind.isDropped() { // what is stored is the highest reason
		m.Latency = 0
		m.HasLatency = false
	}
	return m
}

// setMaxima takes the maxima as they are stored, for a total that has its Kind.
func (t *PortTotal) setMaxima(latency, queueDepth uint32) {
	m := maximaOf(&Record{offFlags: t.Kind}, latency, queueDepth)
	t.MaxLatency = time.Duration(m.Latency)
	t.MaxQueueDepth = m.QueueDepth
	t.NoLatency = !m.HasLatency
	t.NoQueueDepth = !m.HasQueueDepth
}

// Dropped reports whether the switch dropped the total's packets. Those have no latency.
func (t *PortTotal) Dropped() bool {
	r := Record{offFlags: t.Kind}
	return r.isDropped()
}

// Totals reads the totals of all the segment's records, whatever positions Segments was given. Each port's
// are together and in order of time. If the segment has none, or there is an error, ok is false, and only
// its blocks can tell. The errors are those of Block.Read.
func (s *Segment) Totals() (totals []PortTotal, ok bool, err error) { return s.readTotals(kindTotals) }

// SwitchTotals is Totals for a reader that need not tell the ports apart. A total may stand for all ports of its switch, as port 0.
func (s *Segment) SwitchTotals() (totals []PortTotal, ok bool, err error) {
	totals, ok, _ = s.readTotals(kindSwitchTotals)
	if ok {
		return totals, true, nil
	}
	return s.Totals()
}

func (s *Segment) readTotals(kind blockKind) (totals []PortTotal, ok bool, err error) {
	ok, err = s.readSummary(kind, func(packed []byte) (err error) {
		totals, err = parseTotals(packed)
		return err
	})
	return totals, ok, err
}

func parseTotals(packed []byte) (totals []PortTotal, err error) {
	expect := func(count int) { totals = make([]PortTotal, 0, count) }
	err = summary.ReadTotals(packed, expect, func(switchName string, t codec.Total) {
		totals = append(totals, PortTotal{
			Switch:  switchName,
			Port:    t.Number,
			TapOnly: t.TapOnly,
			Kind:    t.Kind,
			Second:  t.Second,
			Packets: t.Packets,
			Bytes:   t.Bytes,
		})
		totals[len(totals)-1].setMaxima(t.MaxLatency, t.MaxQueue)
	})
	if err != nil {
		return nil, err
	}
	return totals, nil
}

// Outline is what a segment holds, for a reader that wants none of its records.
type Outline struct {
	// Stretches are in the order of their starts.
	Stretches []Stretch
	// Ledgers counts the blocks that hold one.
	Ledgers int
	// End is the position after the last block.
	End Position
}

// Outline reads the outline of the whole segment, whatever positions Segments was given. It is nil if the segment
// has none, or has records that are not Known, or if there is an error. The errors are those of Block.Read.
func (s *Segment) Outline() (outline *Outline, err error) {
	buffer, _ := summaryBuffers.Get().(*BlockBuffer)
	defer summaryBuffers.Put(buffer)
	_, err = s.readSummary(kindOutline, func(packed []byte) error {
		d := descReader{rest: packed}
		versions := recordVersions(d.unsigned())
		ledgers := d.count()
		end := Position{Segment: s.Number, Offset: int64(d.unsigned())}
		runs, err := parseRuns(buffer.runs[:0], d.rest)
		buffer.runs = runs
		if err != nil || d.err != nil {
			return errBadBlock
		}
		if versions.allKnown() {
			outline = &Outline{Stretches: appendStretches(make([]Stretch, 0, len(runs)), runs), Ledgers: ledgers, End: end}
		}
		return nil
	})
	return outline, err
}

// summaryBuffers spares a scan of many small segments most of its garbage.
var summaryBuffers = sync.Pool{New: func() any { return new(BlockBuffer) }}

// readSummary calls parse with the data of the segment's block of a kind, which parse must not keep.
// It reports whether there is one, and it was sound.
func (s *Segment) readSummary(kind blockKind, parse func([]byte) error) (ok bool, err error) {
	b := s.summaryBlock(kind)
	if b.ref.kind != kind {
		return false, nil
	}
	buffer, _ := summaryBuffers.Get().(*BlockBuffer)
	defer summaryBuffers.Put(buffer)
	_, data, err := b.readBody(&buffer.body)
	if err == nil {
		err = parse(data)
	}
	return err == nil, b.asDamage(err)
}

func (s *Segment) summaryBlock(kind blockKind) Block {
	return Block{path: s.path, ref: s.summary[kind-kindTotals]}
}

// summaryRefs locates the blocks of a summary, in the order of their kinds. One that the segment lacks is zero.
type summaryRefs [lastKind - kindTotals + 1]blockRef

// findSummary looks at the last entries of the index. Each has a checksum of its own.
func (s *segmentReader) findSummary(index blockRef) (refs summaryRefs) {
	entries := make([]byte, min(int(index.descSize), len(refs)*indexEntrySize))
	_, err := s.readAt(entries, index.offset+blockHeaderSize+int64(index.descSize)-int64(len(entries)))
	if err != nil {
		return refs
	}
	for ; len(entries) >= indexEntrySize; entries = entries[indexEntrySize:] {
		ref, ok := parseIndexEntry(entries)
		if ok && kindTotals <= ref.kind && ref.kind <= lastKind {
			refs[ref.kind-kindTotals] = ref
		}
	}
	return refs
}
