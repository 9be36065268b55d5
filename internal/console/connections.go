package console

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

// This file has the questions about TCP connections and RoCE queue pairs.

// plottedSegments is the most segments that a connection's plots get.
const plottedSegments = 5000

func newConnections(p *params) question {
	q := query.Connections{
		Outcomes: read(p, "outcome", "", cli.List(cli.Among(tcptrack.Outcomes...))),
		By:       read(p, "by", "bytes", query.ParseConnectionMeasure),
		Top:      read(p, "top", "100", conf.Within(1, maxRows)),
	}
	return func(ctx context.Context, r *reading) (*reply, error) {
		rows := newLeads()
		answer, result, err := listConnections(ctx, r, q, func(c *query.Connection) {
			rows.add(c.Condition(), nil, scan.Through(c.Start, c.End))
		})
		if err != nil {
			return nil, err
		}
		answer.Extra = map[string]any{"leads": rows.Leads, "outcomes": result.ByOutcome}
		return answer, nil
	}
}

// listConnections asks for connections, and shows each to visit too.
func listConnections(
	ctx context.Context, r *reading, q query.Connections, visit func(*query.Connection),
) (*reply, *query.ConnectionsResult, error) {
	q.Scope, q.Memory = r.scope, r.memory
	var text bytes.Buffer
	printer := output.NewConnectionPrinter(&text, output.JSON)
	shown := 0
	result, err := q.Run(ctx, r.source, func(c *query.Connection) error {
		shown++
		visit(c)
		return printer.Print(c)
	})
	if err != nil {
		return nil, nil, err
	}
	err = printer.Close(result.Coverage)

	answer := &reply{Answer: text.Bytes(), Found: output.ConnectionsFound(shown, &result), coverage: result.Coverage}
	command := []string{"connections", "--top", strconv.Itoa(q.Top), "--by", string(q.By)}
	if len(q.Outcomes) > 0 {
		var outcomes []string
		for _, outcome := range q.Outcomes {
			outcomes = append(outcomes, string(outcome))
		}
		command = append(command, "--outcome", strings.Join(outcomes, ","))
	}
	answer.addCommand(command...)
	return answer, &result, err
}

// connectionExtra is a connection over time, as the command prints it with --step and with --segments.
type connectionExtra struct {
	Lead     lead            `json:"lead"`
	StepNS   int64           `json:"step_ns"`
	Timeline json.RawMessage `json:"timeline"`
	Segments json.RawMessage `json:"segments"`
}

// newConnection follows the largest connection of the scope.
func newConnection(*params) question {
	return func(ctx context.Context, r *reading) (*reply, error) {
		var largest *query.Connection
		answer, list, err := listConnections(ctx, r, query.Connections{Top: 1, By: query.ByBytes}, func(c *query.Connection) {
			largest = new(*c)
		})
		if err != nil || largest == nil {
			return answer, err
		}

		span := scan.Through(largest.Start, largest.End)
		step := query.StepFor(span, chartIntervals/2)
		q := query.Timeline{Connection: largest.ConnectionID, Step: step, MaxSegments: plottedSegments, Memory: r.memory}
		result, err := q.Run(ctx, r.source.Again(list.Coverage))
		if err != nil {
			return nil, err
		}
		result.Coverage = list.Coverage

		extra := connectionExtra{StepNS: int64(step)}
		extra.Lead = lead{Filter: largest.Condition(), Switch: &largest.Switch, Span: spanOrNil(span)}
		extra.Timeline, err = toJSON(func(w io.Writer) error { return output.Timeline(w, output.JSON, result) })
		if err != nil {
			return nil, err
		}
		extra.Segments, err = toJSON(func(w io.Writer) error { return output.Segments(w, output.JSON, result) })
		answer.Extra = extra
		answer.Found = output.TimelineFound(largest, &result)
		answer.addNotes(connectionNotes(list, largest, &result)...)
		answer.addCommand("connections", "--top", "1", "--step", units.Step(step))
		answer.addCommand("connections", "--top", "1", "--segments")
		return answer, err
	}
}

func connectionNotes(list *query.ConnectionsResult, c *query.Connection, timeline *query.TimelineResult) (notes []string) {
	if list.Connections > 1 {
		const note = "this is the largest of %s in the filter and the time range: choose another in the list of connections"
		notes = append(notes, fmt.Sprintf(note, units.Counted(list.Connections, "connection")))
	}
	if list.Coverage.Missing() > 0 && c.Missing == (query.Missing{}) {
		const note = "the missing records are of other switches than %q, or of other times, so these plots lack none"
		notes = append(notes, fmt.Sprintf(note, c.Switch))
	}
	plotted := uint64(len(timeline.Segments))
	if plotted < timeline.SegmentCount {
		const note = "the plots have %s of the segments, thinned evenly with retransmissions the last to go: zoom in to see all"
		notes = append(notes, fmt.Sprintf(note, units.Count(plotted)))
	}
	return notes
}

func newRDMA(p *params) question {
	q := query.RDMA{
		By:  read(p, "by", "bytes", query.ParseRDMAMeasure),
		Top: read(p, "top", "100", conf.Within(1, maxRows)),
	}
	return func(ctx context.Context, r *reading) (*reply, error) {
		q.Scope, q.Memory = r.scope, r.memory
		var text bytes.Buffer
		printer := output.NewRDMAPrinter(&text, output.JSON)
		rows := newLeads()
		result, err := q.Run(ctx, r.source, func(d *query.QPDirection) error {
			rows.add(d.Condition(), new(d.Switch), scan.Through(d.First, d.Last))
			return printer.Print(d)
		})
		if err != nil {
			return nil, err
		}
		err = printer.Close(result.Coverage)

		answer := &reply{Answer: text.Bytes(), Extra: rows, Found: output.RDMAFound(len(rows.Leads), &result), coverage: result.Coverage}
		answer.addNotes(output.WithoutBTH(&result))
		answer.addCommand("rdma", "--top", strconv.Itoa(q.Top), "--by", string(q.By))
		return answer, err
	}
}
