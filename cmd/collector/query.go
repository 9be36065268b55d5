package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/analysis"
	"github.com/ringtap/ringtap/internal/cli"
	"github.com/ringtap/ringtap/internal/units"
	"github.com/ringtap/ringtap/store"
)

var errEnough = errors.New("the limit is reached")

func queryCommand() *cobra.Command {
	source := analysis.Source{Warn: cli.Warn}
	var format analysis.Format
	var limit uint64
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "query",
		Short: "Print the records of a history or a disk buffer",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if source.Path == "" {
				return errors.New("--store is missing: name the directory that `serve` or `demo` keeps its records in")
			}
			if asJSON {
				format = analysis.JSON
			}
			printer, printed := analysis.NewRecordPrinter(os.Stdout, format), uint64(0)
			coverage, err := source.Scan(cmd.Context(), func(b *store.Batch) error {
				for i := range b.Len() {
					if err := printer.Print(b, i); err != nil {
						return cli.OutputError(err)
					}
					if printed++; printed == limit {
						return errEnough
					}
				}
				return nil
			})
			if err != nil && !errors.Is(err, errEnough) {
				_ = printer.Flush() // err is the one to report
				return err
			}
			if err := printer.Close(); err != nil {
				return cli.OutputError(err)
			}
			cli.Note(units.Count(printed) + " records; " + coverage.Note())
			return nil
		},
	}
	f := cmd.Flags()
	cli.Flag(f, &source.Path, "store", "", "the `path` of a history's directory, or of a .ring file", cli.Path)
	cli.Flag(f, &format, "format", "table", "the output's `format`: table, jsonl or csv", analysis.ParseFormat)
	cli.Flag(f, &limit, "limit", "", "stop after this `number` of records", units.ParseCount)
	cli.JSONFlag(f, &asJSON)
	return cmd
}
