package output

import (
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

type burst = query.Burst

func burstColumns(interval time.Duration) []column[burst] {
	rate := func(b *burst) float64 { return 8 * float64(b.Bytes) / interval.Seconds() }
	return []column[burst]{
		{"start", "start", func(c *cells, b *burst) { c.time(b.Start) }},
		{"switch", "switch", func(c *cells, b *burst) { c.escapedText(b.Switch) }},
		{"out_port", "out", func(c *cells, b *burst) { c.optional(uint64(b.Number), !b.TapOnly) }},
		{"in_port", "in", func(c *cells, b *burst) { c.optional(uint64(b.Number), b.TapOnly) }},
		{"packets", "packets", func(c *cells, b *burst) { c.number(b.Packets) }},
		{"bytes", "bytes", func(c *cells, b *burst) { c.number(b.Bytes) }},
		{"bits_per_second", "", func(c *cells, b *burst) { c.number(uint64(rate(b))) }},
		{"", "rate", func(c *cells, b *burst) { c.word(units.BitRate(rate(b))) }},
		{"max_latency_ns", "latency", func(c *cells, b *burst) { c.duration(time.Duration(b.MaxLatency)) }},
		{"max_queue_depth", "queue", func(c *cells, b *burst) { c.number(uint64(b.MaxQueue)) }},
		{"missing", "missing", func(c *cells, b *burst) { c.number(b.Missing) }},
		{"flow_count", "flows", func(c *cells, b *burst) { c.number(b.FlowCount) }},
		{"flows", "largest", printLargestFlows},
	}
}

// Bursts prints bursts.
func Bursts(w io.Writer, format Format, result query.BurstsResult) error {
	p := newPrinter(w, format, "bursts", burstColumns(result.Interval))
	for i := range result.Bursts {
		if err := p.Print(&result.Bursts[i]); err != nil {
			return err
		}
	}
	return p.Close(result.Coverage)
}

// printLargestFlows prints a list in JSON, and otherwise text.
func printLargestFlows(c *cells, b *burst) {
	switch c.format {
	case Table:
		nextLineSameColumn := "\n" + strings.Repeat("\t", c.column)
		c.word(strings.Join(shareTexts(b), nextLineSameColumn))
	case CSV:
		c.escapedText(strings.Join(shareTexts(b), "; "))
	default:
		c.json(shares(b))
	}
}

func shareTexts(b *burst) (texts []string) {
	for i := range b.Flows {
		f := &b.Flows[i]
		percent := 100 * float64(f.Bytes) / float64(max(b.Bytes, 1))
		texts = append(texts, fmt.Sprintf("%.0f%% %s > %s %s", percent, sourceOf(f), destinationOf(f), ipproto.Name(f.Proto)))
	}
	return texts
}

// share is a flow's part in a burst.
type share struct {
	Src     netip.Addr `json:"src"`
	Dst     netip.Addr `json:"dst"`
	Proto   uint8      `json:"proto"`
	SrcPort *uint16    `json:"sport"`
	DstPort *uint16    `json:"dport"`
	Packets uint64     `json:"packets"`
	Bytes   uint64     `json:"bytes"`
}

func shares(b *burst) (list []share) {
	for _, f := range b.Flows {
		s := share{Src: f.Src(), Dst: f.Dst(), Proto: f.Proto, Packets: f.Packets, Bytes: f.Bytes}
		if f.HasPorts() {
			s.SrcPort, s.DstPort = &f.SrcPort, &f.DstPort
		}
		list = append(list, s)
	}
	return list
}
