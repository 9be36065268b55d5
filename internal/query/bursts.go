package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// Bursts asks for the intervals in which most bytes left each port.
type Bursts struct {
	scan.Scope
	// Interval is their length. They start at its multiples since the Unix epoch.
	Interval time.Duration
	// Top is how many to find for each port, and Largest how many of each one's groups to name.
	Top, Largest int
	// Group says what a burst's records are added up by. An empty one means FlowGrouping.
	Group Grouping
	// Memory caps the tables, in bytes. Zero means DefaultMemory.
	Memory int64
}

// FlowGrouping makes a group of each flow.
var FlowGrouping = GroupBy(field.Src, field.Dst, field.Proto, field.SrcPort, field.DstPort, field.VLAN)

// BurstsResult is the bursts, the largest first.
type BurstsResult struct {
	Interval time.Duration
	Group    Grouping
	Bursts   []Burst
	Coverage *scan.Coverage
}

// Burst is one interval on one port.
type Burst struct {
	Port
	Start int64
	Sums
	// Missing counts the switch's records that may belong here and are absent.
	Missing uint64
	// Groups are the largest of GroupCount.
	Groups                []Group
	GroupCount, FlowCount uint64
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

// Run finds the busiest intervals in one pass, and reads the blocks of all of them in another for their groups.
func (q Bursts) Run(ctx context.Context, source scan.Source) (BurstsResult, error) {
	q.Memory = cmp.Or(q.Memory, DefaultMemory)
	if len(q.Group) == 0 {
		q.Group = FlowGrouping
	}
	ports := &portIntervals{byPort: map[Port]*intervals{}, top: q.Top, open: maxOpenIntervals, memory: q.Memory}
	coverage, err := scan.Batches(ctx, source, q.Scope, func(b *store.Batch) error { return q.addBatch(ports, b) })
	result := BurstsResult{Interval: q.Interval, Group: q.Group, Coverage: coverage}
	if err != nil {
		return result, err
	}

	for port, intervals := range ports.byPort {
		for _, start := range intervals.busiest() {
			result.Bursts = append(result.Bursts, Burst{Port: port, Start: start})
		}
	}
	if err := q.examine(ctx, source.Again(coverage), result.Bursts); err != nil {
		return result, err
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
func (q Bursts) addBatch(ports *portIntervals, b *store.Batch) (err error) {
	var recent [4]struct { // saves a lookup for most records
		port      Port
		intervals *intervals
	}
	length := int64(q.Interval)
	var start int64
	for i := range b.Len() {
		r := b.Record(i)
		port := portOf(b.Switch, r)
		cached := &recent[port.Number%4]
		samePort := cached.port.Number == port.Number && cached.port.TapOnly == port.TapOnly
		if cached.intervals == nil || !samePort {
			cached.port = port
			cached.intervals, err = ports.find(port)
			if err != nil {
				return err
			}
		}
		t := b.Clock.UnixNano(r)
		if uint64(t-start) >= uint64(length) {
			start = intervalStart(t, length)
		}
		cached.intervals.add(start, uint64(r.FrameLen()), ports.open)
	}
	return nil
}
