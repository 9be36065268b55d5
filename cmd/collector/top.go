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

type topQuestion struct {
	query.Top
	printing
	memory memoryCap
}

func topCommand() *cobra.Command {
	q := new(topQuestion)
	cmd := questionCommand("top", "Add up the records by any columns, and show the highest groups",
		`  collector top --store history --since 5m --group src/24,dport
  collector top --store history --group dst --by packets --top 5 syn and not ack`, q.answer)
	f := cmd.Flags()
	groupFlag(f, &q.Group, "src", "")
	sumFlags(f, &q.By, &q.Peaks, "rank by")
	cli.Flag(f, &q.Count, "top", "20", "the `number` of groups to show", conf.Within(1, query.MaxTop))
	q.flags(cmd)
	q.memory.flag(f, isRefused)
	return cmd
}

func (q *topQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope, q.Memory = q.memory.share(scope)
	result, err := q.Run(ctx, source)
	if err != nil {
		return "", nil, explainRefusal(err, q.memory)
	}
	warnOfOverlap(&result.Overlap, output.TwiceInSums)
	return output.TopFound(&result), result.Coverage, output.Top(os.Stdout, q.format(), result)
}
