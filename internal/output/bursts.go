package output

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
)

type burst = query.Burst

func burstColumns(result *query.BurstsResult) []column[burst] {
	interval, g := result.Interval, result.Group
	rate := func(b *burst) float64 { return 8 * float64(b.Bytes) / interval.Seconds() }
	columns := []column[burst]{
		{"start", "start", func(c *cells, b *burst) { c.time(b.Start) }},
		{"switch", "switch", func(c *cells, b *burst) { c.escapedText(b.Switch) }},
		{"out_port", "out", func(c *cells, b *burst) { c.optional(uint64(b.Number), !b.TapOnly) }},
		{"in_port", "in", func(c *cells, b *burst) { c.port(b.InPort()) }},
		{"packets", "packets", func(c *cells, b *burst) { c.number(b.Packets) }},
		{"bytes", "bytes", func(c *cells, b *burst) { c.number(b.Bytes) }},
		{"bits_per_second", "", func(c *cells, b *burst) { c.number(uint64(rate(b))) }},
		{"", "rate", func(c *cells, b *burst) { c.word(units.BitRate(rate(b))) }},
		{"max_latency_ns", "latency", func(c *cells, b *burst) { c.optionalDuration(b.Latency()) }},
		{"max_queue_depth", "queue", func(c *cells, b *burst) { c.optional(b.MaxQueue.Value()) }},
		{"", "missing", func(c *cells, b *burst) {
			c.word(missingText(query.Missing{AtLeast: b.Missing, AtMost: b.Missing, Unbounded: b.LossUnknown}))
		}},
		{"missing", "", func(c *cells, b *burst) { c.optional(b.Missing, !b.LossUnknown) }},
		{"flow_count", "flows", func(c *cells, b *burst) { c.number(b.FlowCount) }},
		{"flows", "", func(c *cells, b *burst) { printLargest(c, g, b) }},
	}
	if !slices.Equal(g, query.FlowGrouping) {
		columns = append(columns, column[burst]{"group_count", "", func(c *cells, b *burst) { c.number(b.GroupCount) }})
	}
	hasDrops := slices.ContainsFunc(result.Bursts, func(b burst) bool { return b.Dropped > 0 })
	columns = append(columns, droppedColumn(func(b *burst) *query.Sums { return &b.Sums }, hasDrops)...)
	// In a table this takes several lines, and so must come last.
	return append(columns, column[burst]{"", "largest", func(c *cells, b *burst) { printLargest(c, g, b) }})
}

func (c *cells) port(number uint16, known bool) { c.optional(uint64(number), known) }

// Bursts prints bursts.
func Bursts(w io.Writer, format Format, result query.BurstsResult) error {
	return printAll(newPrinter(w, format, "bursts", burstColumns(&result)), result.Bursts, result.Coverage)
}

// printLargest prints a burst's groups: as a list in JSON, and otherwise as text.
func printLargest(c *cells, g query.Grouping, b *burst) {
	switch c.format {
	case Table:
		nextLineSameColumn := "\n" + strings.Repeat("\t", c.column)
		c.word(strings.Join(shareTexts(g, b), nextLineSameColumn))
	case CSV:
		c.escapedText(strings.Join(shareTexts(g, b), "; "))
	default:
		c.text = append(c.start(), groupsJSON(g, b.Groups)...)
	}
}

func shareTexts(g query.Grouping, b *burst) (texts []string) {
	name := groupText
	if slices.Equal(g, query.FlowGrouping) {
		name = flowText
	}
	for _, group := range b.Groups {
		percent := 100 * float64(group.Bytes) / float64(max(b.Bytes, 1))
		texts = append(texts, fmt.Sprintf("%.0f%% %s", percent, name(g, group.Values)))
	}
	return texts
}

// flowText names a group of FlowGrouping.
func flowText(g query.Grouping, values []query.Value) string {
	const src, dst, proto, srcPort, dstPort, tunnel, tunnelID = 0, 1, 2, 3, 4, 6, 7
	end := func(address, port query.Value) string {
		return endpoint(address.Prefix.Addr(), uint16(port.Number), port.Known)
	}
	text := end(values[src], values[srcPort]) + " > " + end(values[dst], values[dstPort]) + " " + ValueText(g[proto], values[proto])
	if values[tunnel].Known {
		text += " in " + ValueText(g[tunnel], values[tunnel])
	}
	if values[tunnelID].Known {
		text += " " + ValueText(g[tunnelID], values[tunnelID])
	}
	return text
}

// groupsJSON returns a list of groups, each with its keys and its sums.
func groupsJSON(g query.Grouping, groups []query.Group) []byte {
	columns := slices.Concat(
		keyColumns(g, func(group *query.Group) []query.Value { return group.Values }),
		sumColumns(func(group *query.Group) *query.Sums { return &group.Sums }),
		droppedColumn(func(group *query.Group) *query.Sums { return &group.Sums }, false),
	)
	var names []string
	for _, c := range columns {
		names = append(names, c.name)
	}
	c := newCells(JSON, names)
	for i := range groups {
		for _, column := range columns {
			column.print(&c, &groups[i])
		}
		c.endRow()
	}
	rows := bytes.ReplaceAll(bytes.TrimSpace(c.text), []byte("\n"), []byte(","))
	return slices.Concat([]byte("["), rows, []byte("]"))
}
