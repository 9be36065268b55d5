package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
)

func queryCommand() *cobra.Command {
	var out output
	var limit uint64
	cmd := question("query", "Print the records of a history or a disk buffer",
		"  collector query --store history --since 5m tcp and host 10.0.0.1 and port 443",
		func(ctx context.Context, s query.Source) (string, *query.Coverage, error) {
			printed, coverage, err := query.Query(ctx, s, os.Stdout, out.chosen(), limit)
			if limit > 0 && printed == limit {
				return units.Count(printed) + " records, the limit; as far as it was read", coverage, err
			}
			return units.Count(printed) + " records", coverage, err
		})
	out.flags(cmd)
	cli.Flag(cmd.Flags(), &limit, "limit", "", "stop after this `number` of records", units.ParseCount)
	return cmd
}
