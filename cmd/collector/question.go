package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// choice is which records a command is about, stored or live.
type choice struct {
	switches []string
	filter   string
}

func (c *choice) flags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&c.switches, "switch", nil, "take only the switch with this `name`; repeat it for more")
	cmd.Flags().StringVar(&c.filter, "filter", "", "the `filter`, which can also follow the flags")
}

// parse takes the filter from the flag, or from the arguments as tcpdump does.
func (c *choice) parse(args []string) (filter.Filter, error) {
	if len(args) > 0 && c.filter != "" {
		return nil, fmt.Errorf("%q is a second filter: put quotes round the whole of it", strings.Join(args, " "))
	}
	c.filter += strings.Join(args, " ")
	return filter.Parse(c.filter)
}

// output is how rows are printed.
type output struct {
	format query.Format
	asJSON bool
}

func (o *output) flags(cmd *cobra.Command) {
	cli.Flag(cmd.Flags(), &o.format, "format", "table", "the output's `format`: table, jsonl or csv", query.ParseFormat)
	cli.JSONFlag(cmd.Flags(), &o.asJSON)
}

func (o *output) chosen() query.Format {
	if o.asJSON {
		return query.JSON
	}
	return o.format
}

// question makes a command that answers from a store. answer returns what it found, in a few words.
func question(name, short, example string, answer func(context.Context, query.Source) (string, *query.Coverage, error)) *cobra.Command {
	source, now := query.Source{Warn: cli.Warn}, time.Now()
	var chosen choice
	cmd := &cobra.Command{
		Use: name + " [FILTER]", Short: short, Example: example,
		Long: short + ".\n\nThe filter is in tcpdump's habit, such as: tcp and host 10.0.0.1 and port 443",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if source.Filter, err = chosen.parse(args); err == nil {
				source.Switches, err = chosen.switches, checkSource(source)
			}
			if err != nil {
				return err
			}
			found, coverage, err := answer(cmd.Context(), source)
			if err != nil {
				return err
			}
			if cli.Note(found + "; " + coverage.Note()); coverage.Matched == 0 {
				cli.Note("nothing matches: " + source.Extent(cmd.Context()))
			}
			return nil
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	parseTime := func(s string) (time.Time, error) { return units.ParseTime(s, now) }
	cli.Flag(f, &source.Path, "store", "", "the `path` of a history's directory, or of a .ring file", cli.Path)
	cli.Flag(f, &source.From, "since", "", "start at this `time`: 5m (ago), 14:02, or RFC 3339", parseTime)
	cli.Flag(f, &source.To, "until", "", "end before this `time`", parseTime)
	chosen.flags(cmd)
	return cmd
}

func checkSource(s query.Source) (err error) {
	switch {
	case s.Path == "":
		return errors.New("--store is missing: name the directory that `serve` or `demo` keeps its records in")
	case !s.To.IsZero() && !s.From.Before(s.To):
		return fmt.Errorf("--since %s is not before --until %s: swap them", s.From.Format(time.RFC3339), s.To.Format(time.RFC3339))
	case !s.IsRing():
		_, err = store.OpenHistory(s.Path)
	}
	return err
}
