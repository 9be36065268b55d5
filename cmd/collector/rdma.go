package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
)

type rdmaQuestion struct {
	query.RDMA
	printing
	memory  memoryCap
	qpTexts []string
}

func rdmaCommand() *cobra.Command {
	q := new(rdmaQuestion)
	cmd := questionCommand("rdma", "Show each RoCE queue pair's traffic, NAKs, repeated PSNs and congestion",
		`  collector rdma --store history --since 5m --top 10 --by repeated
  collector rdma --store history --qp 0x1a3 host 10.0.0.1`, q.answer)
	cmd.Long += "\nIt picks the directions that have a packet which passes it. Each is judged by all its packets."
	f := cmd.Flags()
	f.StringSliceVar(&q.qpTexts, "qp", nil,
		"show both directions of the queue pair with this `number` at either end, such as 419 or 0x1a3; repeat it for more")
	cli.Flag(f, &q.Top, "top", "", "show only this `number` of directions, the highest first", conf.Within(1, query.MaxTop))
	cli.Flag(f, &q.By, "by", "",
		"the `figure` to rank by: bytes (the default), packets, operations, naks, rnr, repeated, wasted, ecn, cnps or dropped",
		query.ParseRDMAMeasure)
	q.flags(cmd)
	q.memory.flag(f, takesPasses)
	return cmd
}

func (q *rdmaQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope, q.Memory = q.memory.share(scope)
	if q.By != "" {
		q.Top = cmp.Or(q.Top, query.MaxTop)
	}
	for _, text := range q.qpTexts {
		readings, err := parseQP(text)
		if err != nil {
			return "", nil, err
		}
		q.Numbers = append(q.Numbers, readings...)
	}

	printer := output.NewRDMAPrinter(os.Stdout, q.format())
	printed := 0
	guessed := false
	result, err := q.Run(ctx, source, func(d *query.QPDirection) error {
		printed++
		guessed = guessed || len(q.Numbers) > 0 && d.SrcQP == 0 && !slices.Contains(q.Numbers, d.QP)
		return printer.Print(d)
	})
	if err != nil {
		return "", nil, explainRefusal(err, q.memory)
	}
	if err := printer.Close(result.Coverage); err != nil {
		return "", nil, err
	}

	if result.WithoutBTH > 0 {
		cli.Warn(output.WithoutBTH(&result))
	}
	if guessed {
		cli.Note("a direction with no source queue pair is shown because it may be the reverse of the one asked for")
	}
	if printed == 0 && len(q.Numbers) > 0 {
		cli.Note("no packet in this filter and time range went to that queue pair: write a hex number with 0x, or try the other end's")
	}
	return output.RDMAFound(printed, &result), result.Coverage, nil
}

// parseQP returns the numbers that a text may mean. Digits with a leading zero may be decimal or, as in a driver's dump, hex.
func parseQP(text string) (readings []uint32, err error) {
	const qpBits = 24
	digits, isHex := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "0x")
	bases := []int{10}
	if isHex || strings.ContainsAny(digits, "abcdef") {
		bases = []int{16}
	} else if strings.HasPrefix(digits, "0") {
		bases = []int{10, 16}
	}
	for _, base := range bases {
		n, err := strconv.ParseUint(digits, base, qpBits)
		if err == nil {
			readings = append(readings, uint32(n))
		}
	}
	if len(readings) == 0 {
		return nil, fmt.Errorf("--qp: %q is no queue pair's number: use decimal up to 16777215, or hex such as 0x1a3", text)
	}
	return readings, nil
}
