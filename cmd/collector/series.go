package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
)

type seriesQuestion struct {
	query.Series
	printing
	memory memoryCap
}

func seriesCommand() *cobra.Command {
	q := new(seriesQuestion)
	cmd := questionCommand("series", "Add up the records of each interval, and chart them",
		`  collector series --store history --since 10m --step 10s
  collector series --store history --since 14:02 --until 14:03 --step 1s --group out_port --by queue`, q.answer)
	f := cmd.Flags()
	cli.Flag(f, &q.Step, "step", "", "the `time` that an interval lasts, from 1us up (default: one that makes up to 60)",
		query.ParseStep)
	groupFlag(f, &q.Group, "", "")
	sumFlags(f, &q.By, &q.Peaks, "chart, and to rank groups by")
	cli.Flag(f, &q.Top, "top", "", "show only this `number` of groups, the highest over the whole range", conf.Within(1, query.MaxTop))
	q.flags(cmd)
	q.memory.flag(f, isRefused)
	return cmd
}

func (q *seriesQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope, q.Memory = q.memory.share(scope)
	result, err := q.Run(ctx, source)
	if err != nil {
		return "", nil, explainRefusal(err, q.memory)
	}
	warnOfOverlap(&result.Overlap, output.TwiceInSums)
	return output.SeriesFound(&result), result.Coverage, output.Series(os.Stdout, q.format(), result)
}
