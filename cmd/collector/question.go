package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// choice is which records a command is about, stored or live.
type choice struct {
	switches []string
	filter   string
	zone     *time.Location // nil without --tz
}

func (c *choice) flags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&c.switches, "switch", nil, "take only the switch with this `name`; repeat it for more")
	cmd.Flags().StringVar(&c.filter, "filter", "", "the `filter`, which can also follow the flags")
	zoneFlag(cmd.Flags(), &c.zone)
}

// parse takes the filter from the flag, or from the arguments as tcpdump does.
func (c *choice) parse(args []string) (filter.Filter, error) {
	if len(args) > 0 && c.filter != "" {
		return filter.Filter{}, fmt.Errorf("%q is a second filter: put quotes round the whole of it", strings.Join(args, " "))
	}
	c.filter += strings.Join(args, " ")
	parsed, err := filter.Parse(c.filter)
	for _, warning := range parsed.Warnings() {
		cli.Warn(warning)
	}
	return parsed, err
}

// printing is how rows are printed.
type printing struct {
	named  output.Format
	asJSON bool
}

func (p *printing) flags(cmd *cobra.Command) {
	cli.Flag(cmd.Flags(), &p.named, "format", "table", "the output's `format`: table, jsonl or csv", output.ParseFormat)
	cli.JSONFlag(cmd.Flags(), &p.asJSON)
}

func (p *printing) format() output.Format {
	if p.asJSON {
		return output.JSON
	}
	return p.named
}

// answerFunc asks a question and prints the answer. It returns what it found, in a few words, and the coverage.
type answerFunc func(context.Context, scan.Source, scan.Scope) (found string, coverage *scan.Coverage, err error)

// question is what every command that answers from a store has in common.
type question struct {
	choice
	path   string
	times  timeRange
	scope  scan.Scope
	answer answerFunc
}

func questionCommand(name, short, example string, answer answerFunc) *cobra.Command {
	q := &question{answer: answer}
	cmd := &cobra.Command{
		Use:     name + " [FILTER]",
		Short:   short,
		Long:    short + ".\n\nThe filter is in tcpdump's habit, such as: tcp and host 10.0.0.1 and port 443",
		Example: example,
		RunE:    func(cmd *cobra.Command, args []string) error { return q.run(cmd.Context(), args) },
	}

	f := cmd.Flags()
	f.SortFlags = false
	cli.Flag(f, &q.path, "store", "", "the `path` of a history's directory, or of a .ring file", cli.Path)
	q.times.flags(f)
	q.flags(cmd)
	return cmd
}

func (q *question) run(ctx context.Context, args []string) (err error) {
	q.scope.Switches = q.switches
	q.scope.From, q.scope.To, err = q.times.bounds(q.zone)
	if err != nil {
		return err
	}
	q.scope.Filter, err = q.parse(args)
	if err != nil {
		return err
	}
	source, err := q.open()
	if err != nil {
		return err
	}

	found, coverage, err := q.answer(ctx, source, q.scope)
	if err != nil {
		return err
	}
	cli.Note(found + "; " + output.Coverage(coverage))
	if coverage.Matched == 0 {
		extent := source.Extent(ctx, len(q.switches) > 0)
		cli.Note("nothing matches: " + output.Extent(q.path, extent))
	}
	return nil
}

func (q *question) open() (scan.Source, error) {
	if q.path == "" {
		return scan.Source{}, errors.New("--store is missing: name the directory that `serve` or `demo` keeps its records in")
	}
	from, to := q.scope.From, q.scope.To
	if !to.IsZero() && !from.Before(to) {
		const problem = "--since %s is not before --until %s: swap them"
		return scan.Source{}, fmt.Errorf(problem, from.Format(time.RFC3339), to.Format(time.RFC3339))
	}
	source, err := scan.Open(q.path)
	source.Damage = func(err error) { cli.Warn(err.Error()) }
	return source, err
}
