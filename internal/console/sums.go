package console

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/roce"
)

// This file has the questions that add up groups: top, series and bursts.

const (
	// chartIntervals is the most that a series has if it picks its own step, and maxIntervals with any step.
	chartIntervals, maxIntervals = 300, 10_000
	// maxCharted is the most groups that a series has a row for in each interval.
	maxCharted = 20
)

// groupValue is a group's value in one column.
type groupValue struct {
	Column string `json:"column"`
	// Label is the value as a table has it. Filter passes just the records with it, and is empty if no filter tests the column.
	Label  string `json:"label"`
	Filter string `json:"filter"`
}

func groupValues(g query.Grouping, groups []query.Group) [][]groupValue {
	all := [][]groupValue{}
	for _, group := range groups {
		values := []groupValue{}
		for i, key := range g {
			v := group.Values[i]
			values = append(values, groupValue{Column: key.Field.Name, Label: label(key, v), Filter: key.Condition(v)})
		}
		all = append(all, values)
	}
	return all
}

func label(key query.GroupKey, v query.Value) string {
	text := output.ValueText(key, v)
	if key.Field == field.RoCEOpcode && v.Known {
		return strings.TrimSpace(text + " " + output.OpcodeText(roce.Opcode(v.Number)))
	}
	return text
}

// sumFlags returns the flags that top and series share.
func sumFlags(g query.Grouping, by query.Measure, top int, peaks bool) (flags []string) {
	if len(g) > 0 {
		flags = append(flags, "--group", g.String(), "--top", strconv.Itoa(top))
	}
	if by != query.ByBytes {
		flags = append(flags, "--by", string(by))
	}
	if peaks {
		flags = append(flags, "--peaks")
	}
	return flags
}

func newTop(p *params) question {
	q := query.Top{
		Group: read(p, "group", "src", query.ParseGrouping),
		By:    read(p, "by", "bytes", query.ParseSumMeasure),
		Count: read(p, "top", "20", conf.Within(1, maxRows)),
		Peaks: p.truth("peaks"),
	}
	return func(ctx context.Context, r *reading) (*reply, error) {
		q.Scope, q.Memory = r.scope, r.memory
		result, err := q.Run(ctx, r.source)
		if err != nil {
			return nil, err
		}
		write := func(w io.Writer) error { return output.Top(w, output.JSON, result) }
		answer, err := printed(result.Coverage, output.TopFound(&result), write)
		answer.Extra = map[string]any{"groups": groupValues(q.Group, result.Groups)}
		answer.addOverlap(&result.Overlap)
		answer.addCommand(append([]string{"top"}, sumFlags(q.Group, q.By, q.Count, q.Peaks)...)...)
		return answer, err
	}
}

// seriesExtra is what a chart and its table need beside the rows of a series.
type seriesExtra struct {
	StepNS int64 `json:"step_ns"`
	// Totals is the series of all groups together, and Top the sums of the highest groups, as the commands print them.
	Totals json.RawMessage `json:"totals"`
	Top    json.RawMessage `json:"top"`
	// Groups has the values of each row of Top, and GroupCount counts all groups.
	Groups     [][]groupValue `json:"groups"`
	GroupCount uint64         `json:"group_count"`
}

func newSeries(p *params) question {
	q := query.Series{
		Step:  read(p, "step", "", query.ParseStep),
		Group: read(p, "group", "", query.ParseGrouping),
		By:    read(p, "by", "bytes", query.ParseSumMeasure),
		Peaks: p.truth("peaks"),
	}
	charted := read(p, "top", "8", conf.Within(1, maxCharted))
	listed := read(p, "listed", "20", conf.Within(1, maxRows))
	return func(ctx context.Context, r *reading) (*reply, error) {
		q.Scope, q.Memory = r.scope, r.memory
		q.Top = max(charted, listed)
		if err := settleStep(ctx, &q, r.source); err != nil {
			return nil, err
		}
		result, err := q.Run(ctx, r.source)
		if err != nil {
			return nil, err
		}

		extra, err := newSeriesExtra(&result, listed)
		if err != nil {
			return nil, err
		}
		result.Keep(charted)
		write := func(w io.Writer) error { return output.Series(w, output.JSON, result) }
		answer, err := printed(result.Coverage, output.SeriesFound(&result), write)
		answer.Extra = extra
		answer.addOverlap(&result.Overlap)
		answer.addCommand(append([]string{"series", "--step", units.Step(result.Step)}, sumFlags(q.Group, q.By, charted, q.Peaks)...)...)
		if len(q.Group) > 0 {
			answer.addCommand(append([]string{"top"}, sumFlags(q.Group, q.By, listed, q.Peaks)...)...)
		}
		return answer, err
	}
}

// settleStep picks a step if there is none, and refuses one that makes more intervals than a page can use.
func settleStep(ctx context.Context, q *query.Series, source scan.Source) error {
	span := q.Span()
	if q.From.IsZero() || q.To.IsZero() {
		span = span.Within(source.Reach(ctx))
	}
	if q.Step == 0 {
		q.Step = query.StepFor(span, chartIntervals)
	}
	if query.CountIntervals(span, q.Step) > maxIntervals {
		return &query.TooManyError{What: query.CountedIntervals, Limit: maxIntervals, Step: query.StepFor(span, maxIntervals)}
	}
	return nil
}

func newSeriesExtra(result *query.SeriesResult, listed int) (extra seriesExtra, err error) {
	top := result.Top(listed)
	extra = seriesExtra{StepNS: int64(result.Step), Groups: groupValues(top.Group, top.Groups), GroupCount: top.GroupCount}
	extra.Top, err = toJSON(func(w io.Writer) error { return output.Top(w, output.JSON, top) })
	if err != nil {
		return extra, err
	}
	extra.Totals, err = toJSON(func(w io.Writer) error { return output.Series(w, output.JSON, result.Ungrouped()) })
	return extra, err
}

func newBursts(p *params) question {
	q := query.Bursts{
		Interval: read(p, "interval", "1ms", query.ParseBurstInterval),
		Group:    read(p, "group", "src", query.ParseGrouping),
		Top:      read(p, "top", "3", conf.Within(1, 20)),
		Largest:  read(p, "flows", "3", conf.Within(1, 20)),
	}
	return func(ctx context.Context, r *reading) (*reply, error) {
		q.Scope, q.Memory = r.scope, r.memory
		result, err := q.Run(ctx, r.source)
		if err != nil {
			return nil, err
		}
		found := output.BurstsFound(&result)
		if len(result.Bursts) > maxRows {
			found += "; the largest " + units.Count(maxRows) + " are listed"
			result.Bursts = slices.Clip(result.Bursts[:maxRows])
		}

		rows := newLeads()
		var groups [][][]groupValue
		for _, b := range result.Bursts {
			rows.add(b.Condition(), &b.Switch, scan.Span{From: b.Start, To: b.Start + int64(q.Interval)})
			groups = append(groups, groupValues(q.Group, b.Groups))
		}
		answer, err := printed(result.Coverage, found, func(w io.Writer) error { return output.Bursts(w, output.JSON, result) })
		answer.Extra = map[string]any{"leads": rows.Leads, "groups": groups}
		answer.addCommand("bursts", "--interval", units.Step(q.Interval), "--group", q.Group.String(),
			"--top", strconv.Itoa(q.Top), "--flows", strconv.Itoa(q.Largest))
		return answer, err
	}
}
