package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file has the console's views, each as calls of the API and as SQL. Both answers become lines of CSV, in any order.

const (
	// summaryTarget is how many times less CPU than DuckDB a view aims to take, if the history's summaries can answer it.
	summaryTarget = 10
	// A chart has so many groups, and the table beneath it lists so many.
	chartedGroups, listedGroups = 8, 20
)

// view is what a page shows at once.
type view struct {
	name, column string
	// isFirst means that the page has yet to ask for the time range and the losses.
	isFirst bool
	// isTable leaves out the chart.
	isTable bool
	peaks   bool
	// zoom, if set, returns how much of the whole range is shown.
	zoom func(whole time.Duration) time.Duration
	// target is how many times less CPU the console aims to take, or 0.
	target float64
}

var overview = view{name: "overview", column: "switch", isFirst: true, peaks: true, target: summaryTarget}

// views returns those that are timed on a layout. The scattered one gets a few, since each takes long there.
func views(l layout) []view {
	if l == scattered {
		return []view{overview, chartBy("src"), tableBy("src"), zoomed("zoom-100th", "switch", share(100))}
	}
	all := []view{overview}
	for _, column := range []string{"switch", "out_port", "in_port", "vlan", "proto", "src", "dst", "sport", "dport"} {
		all = append(all, chartBy(column))
	}
	return append(all,
		tableBy("src"),
		tableBy("dport"),
		view{name: "traffic-ttl", column: "ttl", peaks: true}, // no summary has the TTL
		zoomed("zoom-half", "switch", share(2)),
		zoomed("zoom-half-src", "src", share(2)),
		zoomed("zoom-100th", "switch", share(100)),
		zoomed("zoom-10000th", "switch", share(10_000)),
		zoomed("zoom-100us", "switch", func(time.Duration) time.Duration { return 100 * time.Microsecond }),
	)
}

func chartBy(column string) view {
	return view{name: "traffic-" + column, column: column, peaks: true, target: summaryTarget}
}

func tableBy(column string) view {
	return view{name: "top-" + column, column: column, isTable: true, target: summaryTarget}
}

func zoomed(name, column string, zoom func(time.Duration) time.Duration) view {
	return view{name: name, column: column, peaks: true, zoom: zoom}
}

// share returns a zoom to one of so many parts.
func share(parts int) func(time.Duration) time.Duration {
	return func(whole time.Duration) time.Duration { return whole / time.Duration(parts) }
}

// rangeIn returns the view's part of the whole range. A zoom starts a third of the way in, which is no round time.
func (v view) rangeIn(whole timeRange) timeRange {
	if v.zoom == nil {
		return whole
	}
	length := whole.To.Sub(whole.From)
	from := whole.From.Add(length / 3)
	return timeRange{From: from, To: from.Add(max(v.zoom(length), 1))}
}

// ask makes the view's calls. The last response has its sums, and in the first view the one before has the losses.
func (v view) ask(ctx context.Context, client consoleClient, span timeRange) (responses []response, err error) {
	calls := []string{fmt.Sprintf("series?group=%s&peaks=%t&top=%d&listed=%d&", v.column, v.peaks, chartedGroups, listedGroups)}
	if v.isTable {
		calls[0] = fmt.Sprintf("top?group=%s&peaks=%t&top=%d&", v.column, v.peaks, listedGroups)
	}
	if v.isFirst {
		calls = []string{"losses?", calls[0]}
		span, err = client.wholeRange(ctx)
		if err != nil {
			return nil, err
		}
	}
	for _, call := range calls {
		body, err := client.get(ctx, call+span.parameters())
		if err != nil {
			return nil, err
		}
		responses = append(responses, body)
	}
	return responses, nil
}

// shownView is what a view's responses come to.
type shownView struct {
	lines         []string
	step          time.Duration
	blocks        uint64
	progressLines int
}

// sumRows is what top or series prints.
type sumRows struct{ Top, Series []map[string]any }

func (v view) read(responses []response) (shown shownView, err error) {
	var reply struct {
		Answer sumRows
		Extra  struct {
			Step        time.Duration `json:"step_ns"`
			Totals, Top sumRows
		}
		Blocks uint64
	}
	sums := responses[len(responses)-1]
	if err := sums.decode(&reply); err != nil {
		return shown, err
	}
	shown = shownView{step: reply.Extra.Step, blocks: reply.Blocks, progressLines: sums.progressLines()}
	shown.lines = slices.Concat(
		v.lines("point", reply.Answer.Series),
		v.lines("total", reply.Extra.Totals.Series),
		v.lines("top", reply.Answer.Top),
		v.lines("top", reply.Extra.Top.Top),
	)
	if !v.isFirst {
		return shown, nil
	}

	var losses struct {
		Answer struct{ Switches []map[string]any }
	}
	err = responses[0].decode(&losses)
	for _, row := range losses.Answer.Switches {
		shown.lines = append(shown.lines, fmt.Sprintf("records,%v,%v", row["switch"], row["records"]))
	}
	return shown, err
}

// lines leaves out the intervals that have no packets, for which SQL has no rows.
func (v view) lines(kind string, rows []map[string]any) (lines []string) {
	columns := []string{"time", v.column, "packets", "bytes"}
	if v.peaks {
		columns = append(columns, "max_latency_ns", "max_queue_depth")
	}
	for _, row := range rows {
		if fmt.Sprint(row["packets"]) == "0" {
			continue
		}
		cells := []string{kind}
		for _, column := range columns {
			if row[column] != nil {
				cells = append(cells, cellText(row[column]))
			}
		}
		lines = append(lines, strings.Join(cells, ","))
	}
	return lines
}

// cellText gives a time in ns since the Unix epoch, and any other value as it is.
func cellText(value any) string {
	text := fmt.Sprint(value)
	instant, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return text
	}
	return fmt.Sprint(instant.UnixNano())
}

// sql reads the records once, and takes all of a view's figures from those sums. concat_ws leaves out what is null.
func (v view) sql(span timeRange, step time.Duration) string {
	sums := "count(*) AS packets, sum(frame_len) AS bytes"
	sumsAgain := "sum(packets), sum(bytes)"
	if v.peaks {
		sums += ", max(latency_ns) AS latency, max(queue_depth) AS queue"
		sumsAgain += ", max(latency), max(queue)"
	}
	keys := v.column + " AS value"
	if !v.isTable {
		keys += fmt.Sprintf(", time_ns // %d * %[1]d AS start", step)
	}
	records := "records"
	if v.zoom != nil {
		records += fmt.Sprintf(" WHERE time_ns >= %d AND time_ns < %d", span.From.UnixNano(), span.To.UnixNano())
	}

	const highest = "FROM sums GROUP BY value ORDER BY sum(bytes) DESC, value LIMIT"
	parts := []string{fmt.Sprintf("SELECT concat_ws(',', 'top', value, %s) %s %d", sumsAgain, highest, listedGroups)}
	if !v.isTable {
		charted := fmt.Sprintf("(SELECT value AS charted %s %d) ON value IS NOT DISTINCT FROM charted", highest, chartedGroups)
		parts = append(parts,
			fmt.Sprintf("SELECT concat_ws(',', 'point', start, value, %s) FROM sums JOIN %s GROUP BY start, value", sumsAgain, charted),
			fmt.Sprintf("SELECT concat_ws(',', 'total', start, %s) FROM sums GROUP BY start", sumsAgain))
	}
	if v.isFirst {
		parts = append(parts, "SELECT concat_ws(',', 'records', value, sum(packets)) FROM sums GROUP BY value")
	}
	const statement = ", sums AS MATERIALIZED (SELECT %s, %s FROM %s GROUP BY ALL) (%s)"
	return fmt.Sprintf(statement, keys, sums, records, strings.Join(parts, ") UNION ALL ("))
}
