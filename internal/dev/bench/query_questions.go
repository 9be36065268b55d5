package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// question is asked of ringtap and of DuckDB. Each answers with lines of CSV, in any order.
type question struct {
	name string
	ask  func(context.Context, scan.Source) ([]string, error)
	sql  string
	// target is how many times less CPU ringtap aims to take.
	target float64
}

const (
	// absentHost is in no generated record. It lies between addresses that are, so their bounds cannot rule it out.
	absentHost = "198.19.1.1"
	topCount   = 10

	flowsSQL = "SELECT switch, src, dst, proto, sport, dport, count(*), sum(frame_len) FROM records %s GROUP BY ALL"
)

func questions(marks landmarks) []question {
	return []question{
		oneFlow("one-flow", &marks.usual, 10),
		oneFlow("long-flow", &marks.long, 1),
		{
			name:   "absent-host",
			ask:    askFlows("host " + absentHost),
			sql:    fmt.Sprintf(flowsSQL, fmt.Sprintf("WHERE src = '%s' OR dst = '%[1]s'", absentHost)),
			target: 10,
		},
		{
			name:   "series",
			ask:    askSeries,
			sql:    "SELECT time_ns // 1000000000, count(*), sum(frame_len) FROM records GROUP BY ALL",
			target: 10,
		},
		{
			name:   "top",
			ask:    askTop,
			sql:    fmt.Sprint("SELECT src, count(*), sum(frame_len) FROM records GROUP BY src ORDER BY 3 DESC LIMIT ", topCount),
			target: 3,
		},
		{name: "flows", ask: askFlows(""), sql: fmt.Sprintf(flowsSQL, ""), target: 1},
		{
			name: "bursts",
			ask:  askBursts,
			sql: `SELECT switch, out_port, max(bytes) FROM (
				SELECT switch, out_port, time_ns // 1000000, sum(frame_len) AS bytes FROM records GROUP BY ALL) GROUP BY ALL`,
			target: 1,
		},
	}
}

// oneFlow asks for the figures of a record's flow.
func oneFlow(name string, r *store.Record, target float64) question {
	sport, dport, _ := r.Ports()
	ends := []any{r.Src(), sport, r.Dst(), dport}
	return question{
		name:   name,
		ask:    askFlows(fmt.Sprintf("src host %v and src port %d and dst host %v and dst port %d", ends...)),
		sql:    fmt.Sprintf(flowsSQL, fmt.Sprintf("WHERE src = '%v' AND sport = %d AND dst = '%v' AND dport = %d", ends...)),
		target: target,
	}
}

func askFlows(filterText string) func(context.Context, scan.Source) ([]string, error) {
	return func(ctx context.Context, source scan.Source) (lines []string, err error) {
		wanted, err := filter.Parse(filterText)
		if err != nil {
			return nil, err
		}
		_, err = query.Flows{Scope: scan.Scope{Filter: wanted}}.Run(ctx, source, func(f *query.Flow) error {
			const format = "%s,%v,%v,%d,%d,%d,%d,%d"
			lines = append(lines, fmt.Sprintf(format, f.Switch, f.Src(), f.Dst(), f.Proto, f.SrcPort, f.DstPort, f.Packets, f.Bytes))
			return nil
		})
		return lines, err
	}
}

func askSeries(ctx context.Context, source scan.Source) (lines []string, err error) {
	result, err := query.Series{Step: time.Second}.Run(ctx, source)
	for _, interval := range result.Intervals {
		lines = append(lines, fmt.Sprintf("%d,%d,%d", interval.Start/int64(time.Second), interval.Packets, interval.Bytes))
	}
	return lines, err
}

func askTop(ctx context.Context, source scan.Source) (lines []string, err error) {
	result, err := query.Top{Group: query.GroupBy(field.Src), Count: topCount}.Run(ctx, source)
	for _, group := range result.Groups {
		lines = append(lines, fmt.Sprintf("%v,%d,%d", group.Values[0].Prefix.Addr(), group.Packets, group.Bytes))
	}
	return lines, err
}

// askBursts also names each burst's largest sources, which the SQL leaves out.
func askBursts(ctx context.Context, source scan.Source) (lines []string, err error) {
	result, err := query.Bursts{Interval: time.Millisecond, Top: 1, Largest: 3, Group: query.GroupBy(field.Src)}.Run(ctx, source)
	for _, burst := range result.Bursts {
		lines = append(lines, fmt.Sprintf("%s,%d,%d", burst.Switch, burst.Number, burst.Bytes))
	}
	return lines, err
}
