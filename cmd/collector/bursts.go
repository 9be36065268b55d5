package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
)

type burstsQuestion struct {
	query.Bursts
	printing
	memory memoryCap
}

func burstsCommand() *cobra.Command {
	q := new(burstsQuestion)
	cmd := questionCommand("bursts", "Find the busiest intervals of each egress port, and who sent most in them",
		"  collector bursts --store history --since 14:02 --until 14:03 --interval 50us", q.answer)
	f := cmd.Flags()
	cli.Flag(f, &q.Interval, "interval", "1ms", "the `time` that an interval lasts, from 1us up", query.ParseBurstInterval)
	cli.Flag(f, &q.Top, "top", "3", "the `number` of intervals for each port", conf.Within(1, 1000))
	groupFlag(f, &q.Group, "", " (default: src in a table, and otherwise each flow)")
	cli.Flag(f, &q.Largest, "flows", "3", "the `number` of flows or groups to name in each", conf.Within(1, 1000))
	q.flags(cmd)
	q.memory.flag(f, takesPasses)
	return cmd
}

func (q *burstsQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope, q.Memory = q.memory.share(scope)
	if q.Group == nil && q.format() == output.Table {
		q.Group = query.GroupBy(field.Src)
	}
	result, err := q.Run(ctx, source)
	if err != nil {
		return "", nil, explainRefusal(err, q.memory)
	}
	return output.BurstsFound(&result), result.Coverage, output.Bursts(os.Stdout, q.format(), result)
}
