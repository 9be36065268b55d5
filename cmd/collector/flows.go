package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/output/anonymize"
	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
)

type flowsQuestion struct {
	query.Flows
	printing
	memory     memoryCap
	ipfix      string
	domains    export.Domains
	anonymizer *anonymize.Anonymizer
	flagSet    *pflag.FlagSet
}

func flowsCommand() *cobra.Command {
	q := new(flowsQuestion)
	cmd := questionCommand("flows", "Add up the records for each direction of each flow",
		`  collector flows --store history --since 1h --top 10 --by retransmissions
  collector flows --store history --ipfix 127.0.0.1:4739`, q.answer)
	f := cmd.Flags()
	q.flagSet = f
	cli.Flag(f, &q.Top, "top", "", "show only this `number` of flows, the highest first", conf.Within(1, query.MaxTop))
	cli.Flag(f, &q.By, "by", "bytes",
		"the `field` to rank by: packets, bytes, duration, retransmissions, duplicates, dropped, "+
			"rtt, zero_windows, resets, latency or queue",
		query.ParseFlowMeasure)
	q.flags(cmd)
	f.StringVar(&q.ipfix, "ipfix", "", "send the flows to this `HOST:PORT` as IPFIX over UDP, in place of printing them")
	f.Func("ipfix-domain", "give a switch its IPFIX observation domain, as `NAME=NUMBER`; repeat it for more (default: the name's CRC-32)",
		q.domains.Assign)
	anonymizeFlag(f, &q.anonymizer, "anonymize")
	q.memory.flag(f, takesPasses)
	return cmd
}

func (q *flowsQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope, q.Memory = q.memory.share(scope)
	if q.flagSet.Changed("by") {
		q.Top = cmp.Or(q.Top, query.MaxTop)
	}
	deliver := q.print
	if q.ipfix != "" {
		deliver = q.send
	} else if q.flagSet.Changed("ipfix-domain") {
		return "", nil, errors.New("--ipfix-domain is for flows that are sent: give --ipfix HOST:PORT, or leave it out")
	}
	result, err := deliver(ctx, source)
	if err != nil {
		return "", nil, err
	}

	shown := cmp.Or(q.Top, math.MaxInt)
	found := output.SomeOf(shown, result.Flows, "flow") + " in " + units.Counted(result.Coverage.Matched, "record")
	return found + output.InPasses(result.Passes), result.Coverage, nil
}

func (q *flowsQuestion) print(ctx context.Context, source scan.Source) (query.FlowsResult, error) {
	printer := output.NewFlowPrinter(os.Stdout, q.format())
	result, err := q.Run(ctx, source, q.anonymous(printer.Print))
	if err != nil {
		return result, err
	}
	return result, printer.Close(result.Coverage)
}

func (q *flowsQuestion) send(ctx context.Context, source scan.Source) (query.FlowsResult, error) {
	sender, err := export.DialIPFIX(q.ipfix, &q.domains)
	if err != nil {
		return query.FlowsResult{}, err
	}
	result, err := q.Run(ctx, source, q.anonymous(sender.Send))
	if err != nil {
		return result, err
	}
	if result.Flows > 0 {
		cli.Note("observation domains: " + q.domains.String())
	}
	for _, name := range q.domains.Unused() {
		cli.Warn(fmt.Sprintf("--ipfix-domain names %q, and no flow that was sent is of that switch: check the name", name))
	}
	return result, sender.Close()
}

// anonymous returns emit, or with --anonymize what gives it each flow's twin.
func (q *flowsQuestion) anonymous(emit func(*query.Flow) error) func(*query.Flow) error {
	if q.anonymizer == nil {
		return emit
	}
	return func(f *query.Flow) error { return emit(q.anonymizer.Flow(f)) }
}
