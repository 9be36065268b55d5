package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/internal/query"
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

// question is what every command that answers from stored records has in common.
type question struct {
	choice
	sources sources
	times   timeRange
	scope   scan.Scope
	answer  answerFunc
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
	q.sources.flags(f)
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
	source, err := q.open(ctx)
	if err != nil {
		return err
	}

	found, coverage, err := q.answer(ctx, source, q.scope)
	if err != nil {
		return err
	}
	for _, u := range coverage.Unanswered {
		cli.Warn(names.Printable(u.Error))
	}
	cli.Note(found + "; " + output.Coverage(coverage))
	if err := query.CheckDecided(&q.scope, coverage); err != nil {
		return err
	}
	if coverage.Matched == 0 {
		cli.Note("nothing matches: " + output.Extent(source.Name(), q.extent(ctx, source, coverage)))
	}
	if coverage.Partial {
		return cli.ErrFault
	}
	return nil
}

// extent returns what the whole source holds. If the question was about all of it, its coverage says so already.
func (q *question) extent(ctx context.Context, source scan.Source, c *scan.Coverage) scan.Extent {
	wasAboutAll := q.scope.From.IsZero() && q.scope.To.IsZero() && len(q.switches) == 0
	if wasAboutAll {
		return scan.Extent{Records: c.Records, First: time.Unix(0, c.Span.From), Last: time.Unix(0, c.Span.To-1)}
	}
	return source.Extent(ctx, len(q.switches) > 0)
}

func (q *question) open(ctx context.Context) (scan.Source, error) {
	from, to := q.scope.From, q.scope.To
	if !to.IsZero() && !from.Before(to) {
		const problem = "--since %s is not before --until %s: swap them"
		return scan.Source{}, fmt.Errorf(problem, from.Format(time.RFC3339), to.Format(time.RFC3339))
	}
	return q.sources.open(ctx)
}
