package main

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
)

type smcQuestion struct {
	query.SMC
	memory      memoryCap
	subnetTexts []string
	asJSON      bool
}

func smcCommand() *cobra.Command {
	q := new(smcQuestion)
	cmd := questionCommand("smc", "Say which of the recorded TCP traffic could move to SMC-R",
		"  collector smc --store history --subnet 10.1.0.0/16 --subnet 10.2.0.0/16", q.answer)
	f := cmd.Flags()
	f.StringSliceVar(&q.subnetTexts, "subnet", nil,
		"a `prefix` that is one subnet; repeat it for more (default: each /24, and each IPv6 /64)")
	cli.Flag(f, &q.Top, "top", "50", "the `number` of servers to list", conf.Within(1, query.MaxTop))
	q.memory.flag(f, takesPasses)
	cli.JSONFlag(f, &q.asJSON)
	return cmd
}

func (q *smcQuestion) answer(ctx context.Context, source scan.Source, scope scan.Scope) (string, *scan.Coverage, error) {
	q.Scope, q.Memory = q.memory.share(scope)
	for _, text := range q.subnetTexts {
		subnet, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return "", nil, fmt.Errorf("--subnet: %q is not a prefix: use one such as 10.1.0.0/16", text)
		}
		q.Subnets = append(q.Subnets, subnet.Masked())
	}

	result, err := q.Run(ctx, source)
	if err != nil {
		return "", nil, err
	}
	return units.Counted(result.Connections, "connection"), result.Coverage, cli.Print(output.SMC(result), q.asJSON)
}
