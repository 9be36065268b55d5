package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

type connectionsQuestion struct {
	query.Connections
	printing
	memory   memoryCap
	step     time.Duration
	segments bool
}

func connectionsCommand() *cobra.Command {
	q := new(connectionsQuestion)
	cmd := questionCommand("connections", "Show how each TCP connection ended, its round-trip time, and what held it back",
		`  collector connections --store history --since 5m --outcome refused,unanswered,unreachable
  collector connections --store history --top 10 --by rtt port 443
  collector connections --store history --step 100ms host 10.0.0.1 and port 51234`, q.answer)
	cmd.Long += "\nIt picks the connections that have a packet which passes it. A table of one connection also shows that over time."
	f := cmd.Flags()
	cli.Flag(f, &q.Outcomes, "outcome", "", "take only these `outcomes`: open, closed, reset, refused, unreachable, unanswered",
		cli.List(cli.Among(tcptrack.Outcomes...)))
	cli.Flag(f, &q.Top, "top", "", "show only this `number` of connections, the highest first", conf.Within(1, query.MaxTop))
	cli.Flag(f, &q.By, "by", "",
		"the `figure` to rank by: bytes (the default), packets, dropped, duration, retransmissions, zero_windows or rtt",
		query.ParseConnectionMeasure)
	cli.Flag(f, &q.step, "step", "", "show one connection in intervals of this `time`", query.ParseStep)
	f.BoolVar(&q.segments, "segments", false, "show one connection segment by segment")
	q.flags(cmd)
	q.memory.flag(f, takesPasses)
	return cmd
}

func (q *connectionsQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope, q.Memory = q.memory.share(scope)
	if q.By != "" {
		q.Top = cmp.Or(q.Top, query.MaxTop)
	}
	answer := q.list
	if q.step > 0 || q.segments {
		answer = q.follow
	}
	found, coverage, err := answer(ctx, source)
	return found, coverage, explainRefusal(err, q.memory)
}

// list prints a row for each connection. In a table, a single one is followed by its intervals.
func (q *connectionsQuestion) list(ctx context.Context, source scan.Source) (string, *scan.Coverage, error) {
	printer := output.NewConnectionPrinter(os.Stdout, q.format())
	var last query.Connection
	printed := 0
	result, err := q.Run(ctx, source, func(c *query.Connection) error {
		last = *c
		printed++
		return printer.Print(c)
	})
	if err != nil {
		return "", nil, err
	}
	if err := printer.Close(result.Coverage); err != nil {
		return "", nil, err
	}
	if printed == 1 && q.format() == output.Table && last.Total().Data > 0 {
		fmt.Println()
		_, err = q.printTimeline(ctx, source, &last, result.Coverage)
	}
	return output.ConnectionsFound(printed, &result), result.Coverage, err
}

// follow prints the one connection that the question must have.
func (q *connectionsQuestion) follow(ctx context.Context, source scan.Source) (string, *scan.Coverage, error) {
	if q.step > 0 && q.segments {
		return "", nil, errors.New("--step and --segments are two ways to show a connection: give one")
	}
	var only *query.Connection
	result, err := q.Run(ctx, source, func(c *query.Connection) error {
		if only != nil {
			const problem = "--step and --segments show one connection, and there are more: " +
				"add --top 1 for the largest, or narrow the range or the filter, as with `host %s and port %d`"
			return fmt.Errorf(problem, c.Client.Addr(), c.Client.Port())
		}
		only = new(*c)
		return nil
	})
	if err != nil {
		return "", nil, err
	}
	if only == nil {
		return "0 connections", result.Coverage, q.print(query.TimelineResult{Coverage: result.Coverage})
	}
	found, err := q.printTimeline(ctx, source, only, result.Coverage)
	return found, result.Coverage, err
}

func (q *connectionsQuestion) printTimeline(
	ctx context.Context, source scan.Source, c *query.Connection, all *scan.Coverage,
) (string, error) {
	timeline := query.Timeline{Connection: c.ConnectionID, Step: q.step, Memory: q.Memory}
	if q.segments {
		timeline.MaxSegments = math.MaxInt
	}
	result, err := timeline.Run(ctx, source.Again(all))
	if err != nil {
		return "", err
	}
	found := output.TimelineFound(c, &result)
	if q.segments && uint64(len(result.Segments)) < result.SegmentCount {
		found += fmt.Sprintf(", thinned to %s to stay within --max-memory", units.Count(uint64(len(result.Segments))))
	}
	result.Coverage = all
	return found, q.print(result)
}

func (q *connectionsQuestion) print(result query.TimelineResult) error {
	if q.segments {
		return output.Segments(os.Stdout, q.format(), result)
	}
	return output.Timeline(os.Stdout, q.format(), result)
}
