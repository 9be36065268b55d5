package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// Bursts asks for the intervals in which most bytes left each port.
type Bursts struct {
	scan.Scope
	// Interval is their length. They start at its multiples since the Unix epoch.
	Interval time.Duration
	// Top is how many to find for each port, and Flows how many of each one's flows to name.
	Top, Flows int
}

// BurstsResult is the bursts, the largest first.
type BurstsResult struct {
	Interval time.Duration
	Bursts   []Burst
	Coverage *scan.Coverage
}

// Burst is one interval on one port.
type Burst struct {
	Port
	Start                int64
	Packets, Bytes       uint64
	MaxLatency, MaxQueue uint32
	// Missing counts the switch's records that may belong here and are absent.
	Missing uint64
	// Flows are the largest of FlowCount.
	Flows     []Flow
	FlowCount uint64
}

// Port is an egress port. Packets that are only tapped have none, and go by their ingress port.
type Port struct {
	Switch  string
	Number  uint16
	TapOnly bool
}

func portOf(switchName string, r *store.Record) Port {
	number, forwarded := r.OutPort()
	if forwarded {
		return Port{Switch: switchName, Number: number}
	}
	return Port{Switch: switchName, Number: r.InPort(), TapOnly: true}
}

// condition is true for the port's records, among those of its switch.
func (p Port) condition() filter.Node {
	if p.TapOnly {
		notForwarded := filter.Not{Operand: filter.Known(field.OutPort)}
		return filter.And{Left: notForwarded, Right: filter.Equal(field.InPort, uint64(p.Number))}
	}
	return filter.Equal(field.OutPort, uint64(p.Number))
}

// Run finds the busiest intervals in one pass, and then reads the blocks of each again for its flows.
func (q Bursts) Run(ctx context.Context, source scan.Source) (BurstsResult, error) {
	ports := map[Port]*intervals{}
	coverage, err := scan.Batches(ctx, source, q.Scope, func(b *store.Batch) error {
		q.addBatch(ports, b)
		return nil
	})
	result := BurstsResult{Interval: q.Interval, Coverage: coverage}
	if err != nil {
		return result, err
	}

	for port, intervals := range ports {
		for _, start := range intervals.busiest() {
			burst, err := q.examine(ctx, source.Again(coverage), port, start)
			if err != nil {
				return result, err
			}
			result.Bursts = append(result.Bursts, burst)
		}
	}
	slices.SortFunc(result.Bursts, func(a, b Burst) int {
		return cmp.Or(
			cmp.Compare(b.Bytes, a.Bytes),
			cmp.Compare(a.Start, b.Start),
			cmp.Compare(a.Switch, b.Switch),
			cmp.Compare(a.Number, b.Number),
		)
	})
	return result, nil
}

// addBatch adds each record's bytes to its interval on its port.
func (q Bursts) addBatch(ports map[Port]*intervals, b *store.Batch) {
	var recent [4]struct { // saves a lookup for most records
		port      Port
		intervals *intervals
	}
	length := int64(q.Interval)
	for i := range b.Len() {
		r := b.Record(i)
		port := portOf(b.Switch, r)
		cached := &recent[port.Number%4]
		samePort := cached.port.Number == port.Number && cached.port.TapOnly == port.TapOnly
		if cached.intervals == nil || !samePort {
			if ports[port] == nil {
				ports[port] = newIntervals(q.Top)
			}
			cached.port = port
			cached.intervals = ports[port]
		}
		t := b.Clock.UnixNano(r)
		sinceStart := (t%length + length) % length // never negative, even before 1970
		cached.intervals.add(t-sinceStart, uint64(r.FrameLen()))
	}
}

// examine adds up the flows of one interval on one port.
func (q Bursts) examine(ctx context.Context, source scan.Source, port Port, start int64) (Burst, error) {
	from, to := q.Bounds()
	scope := scan.Scope{
		From:     time.Unix(0, max(from, start)),
		To:       time.Unix(0, min(to, start+int64(q.Interval))),
		Switches: []string{port.Switch},
		Filter:   q.Filter.Narrowed(port.condition()),
	}
	burst := Burst{Port: port, Start: start}
	largest := ranking[Flow]{size: q.Flows, compare: func(a, b *Flow) int { return cmp.Compare(b.Bytes, a.Bytes) }}
	flows, err := Flows{Scope: scope}.Run(ctx, source, func(f *Flow) error {
		burst.Packets += f.Packets
		burst.Bytes += f.Bytes
		burst.MaxLatency = max(burst.MaxLatency, f.MaxLatency)
		burst.MaxQueue = max(burst.MaxQueue, f.MaxQueue)
		largest.offer(f)
		return nil
	})

	for _, f := range largest.best() {
		burst.Flows = append(burst.Flows, *f)
	}
	burst.Missing = flows.Coverage.Missing()
	burst.FlowCount = flows.Flows
	return burst, err
}
