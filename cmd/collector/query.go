package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
)

type recordsQuestion struct {
	query.Records
	printing
}

func queryCommand() *cobra.Command {
	q := new(recordsQuestion)
	cmd := questionCommand("query", "Print the records of a history or a disk buffer",
		"  collector query --store history --since 5m tcp and host 10.0.0.1 and port 443", q.answer)
	q.flags(cmd)
	cli.Flag(cmd.Flags(), &q.Limit, "limit", "", "stop after this `number` of records", units.ParseCount)
	return cmd
}

func (q *recordsQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope = scope
	result, err := output.Records(ctx, os.Stdout, q.format(), q.Records, source)
	return output.RecordsFound(&result), result.Coverage, err
}
