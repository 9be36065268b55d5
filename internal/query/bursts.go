package query

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

// openIntervals is how many of a port's latest intervals can still get records. One
// that comes later than that counts in the answer, but not towards the ranking.
const openIntervals = 4096

// Bursts finds the intervals in which most bytes left each port.
type Bursts struct {
	// Interval is their length. They start at its multiples since the Unix epoch.
	Interval time.Duration
	// Top is how many to find for each port, and Flows how many of each one's flows to name.
	Top, Flows int
}

// Port is an egress port. Packets that are only tapped have none, and go by their ingress port.
type Port struct {
	Switch  string
	Number  uint16
	TapOnly bool
}

func portOf(switchName string, r *store.Record) Port {
	if number, ok := r.OutPort(); ok {
		return Port{switchName, number, false}
	}
	return Port{switchName, r.InPort(), true}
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

type interval struct {
	start int64
	bytes uint64
}

// portTally is a port's open intervals, in order of time, and its best closed ones.
type portTally struct {
	open []interval
	top  ranking[interval]
}

func (p *portTally) add(start int64, bytes uint64) {
	i, found := len(p.open)-1, len(p.open) > 0 && p.open[len(p.open)-1].start == start
	if !found {
		if len(p.open) == 2*openIntervals {
			p.close(openIntervals)
		}
		if i = len(p.open); i > 0 && start < p.open[i-1].start {
			i, found = slices.BinarySearchFunc(p.open, start, func(v interval, start int64) int { return cmp.Compare(v.start, start) })
		}
	}
	if !found {
		p.open = slices.Insert(p.open, i, interval{start: start})
	}
	p.open[i].bytes += bytes
}

func (p *portTally) close(oldest int) {
	for i := range oldest {
		p.top.offer(&p.open[i])
	}
	p.open = slices.Delete(p.open, 0, oldest)
}

// Run returns the bursts, the largest first.
func (q Bursts) Run(ctx context.Context, s Source) (bursts []Burst, c *Coverage, err error) {
	ports, length := map[Port]*portTally{}, int64(q.Interval)
	c, err = s.Each(ctx, func(b *store.Batch) error {
		var recent [4]struct { // saves a lookup for most records
			port  Port
			tally *portTally
		}
		for i := range b.Len() {
			r := b.Record(i)
			port := portOf(b.Switch, r)
			known := &recent[port.Number%4]
			if known.tally == nil || known.port.Number != port.Number || known.port.TapOnly != port.TapOnly {
				if ports[port] == nil {
					ports[port] = &portTally{top: ranking[interval]{size: q.Top, compare: func(a, b *interval) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.start, b.start)) }}}
				}
				known.port, known.tally = port, ports[port]
			}
			t := b.Clock.UnixNano(r)
			known.tally.add(t-(t%length+length)%length, uint64(r.FrameLen()))
		}
		return nil
	})
	s.Until, s.Warn = c.End, nil
	for _, port := range slices.Collect(maps.Keys(ports)) {
		tally := ports[port]
		tally.close(len(tally.open))
		for _, found := range tally.top.best() {
			if b := (Burst{Port: port, Start: found.start}); err == nil && !slices.ContainsFunc(bursts, func(o Burst) bool { return o.Port == port && o.Start == b.Start }) {
				err = q.examine(ctx, s, &b)
				bursts = append(bursts, b)
			}
		}
	}
	slices.SortFunc(bursts, func(a, b Burst) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Start, b.Start), cmp.Compare(a.Switch, b.Switch), cmp.Compare(a.Number, b.Number))
	})
	return bursts, c, err
}

// examine reads a burst's own blocks again, for its flows.
func (q Bursts) examine(ctx context.Context, s Source, b *Burst) error {
	from, to := s.bounds()
	wanted := s.Filter
	s.From, s.To, s.Switches = time.Unix(0, max(from, b.Start)), time.Unix(0, min(to, b.Start+int64(q.Interval))), []string{b.Switch}
	s.Filter = func(r *store.Record) bool { return portOf(b.Switch, r) == b.Port && (wanted == nil || wanted(r)) }
	top := ranking[Flow]{size: q.Flows, compare: func(a, b *Flow) int { return cmp.Compare(b.Bytes, a.Bytes) }}
	read, err := Flows{}.Run(ctx, s, func(f *Flow) error {
		b.Packets, b.Bytes, b.MaxLatency, b.MaxQueue = b.Packets+f.Packets, b.Bytes+f.Bytes, max(b.MaxLatency, f.MaxLatency), max(b.MaxQueue, f.MaxQueue)
		top.offer(f)
		return nil
	})
	for _, f := range top.best() {
		b.Flows = append(b.Flows, *f)
	}
	b.Missing, b.FlowCount = read.Missing(), read.Flows
	return err
}

// Print prints bursts. In JSON the flows are a list, and otherwise text in the last column.
func (q Bursts) Print(w io.Writer, format Format, bursts []Burst, c *Coverage) error {
	columns := "start switch out_port in_port packets bytes bits_per_second max_latency_ns max_queue_depth missing flow_count flows"
	if format == Table {
		columns = "start switch out in packets bytes rate latency queue missing flows largest"
	}
	out := newRows(w, format, "bursts", strings.Fields(columns))
	for _, b := range bursts {
		out.time(b.Start)
		out.userText(b.Switch)
		out.uintIf(uint64(b.Number), !b.TapOnly)
		out.uintIf(uint64(b.Number), b.TapOnly)
		out.uint(b.Packets)
		out.uint(b.Bytes)
		if rate := 8 * float64(b.Bytes) / q.Interval.Seconds(); format == Table {
			out.word(units.BitRate(rate))
		} else {
			out.uint(uint64(rate))
		}
		out.duration(time.Duration(b.MaxLatency))
		out.uint(uint64(b.MaxQueue))
		out.uint(b.Missing)
		out.uint(b.FlowCount)
		b.printFlows(out)
		if err := out.end(); err != nil {
			return err
		}
	}
	return out.close(c)
}

func (b *Burst) printFlows(out *rows) {
	type share struct {
		Src     netip.Addr `json:"src"`
		Dst     netip.Addr `json:"dst"`
		Proto   uint8      `json:"proto"`
		SrcPort *uint16    `json:"sport"`
		DstPort *uint16    `json:"dport"`
		Packets uint64     `json:"packets"`
		Bytes   uint64     `json:"bytes"`
	}
	var shares []share
	var texts []string
	for _, f := range b.Flows {
		s := share{Src: f.Src(), Dst: f.Dst(), Proto: f.Proto, Packets: f.Packets, Bytes: f.Bytes}
		if f.HasPorts() {
			s.SrcPort, s.DstPort = &f.SrcPort, &f.DstPort
		}
		shares, texts = append(shares, s), append(texts, fmt.Sprintf("%.0f%% %v", 100*float64(f.Bytes)/float64(max(b.Bytes, 1)), &f.FlowKey))
	}
	switch out.format {
	case Table:
		out.word(strings.Join(texts, "\n"+strings.Repeat("\t", len(out.before)-1)))
	case CSV:
		out.userText(strings.Join(texts, "; "))
	default:
		out.json(shares)
	}
}
