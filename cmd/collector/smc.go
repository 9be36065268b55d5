package main

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
)

func smcCommand() *cobra.Command {
	var survey query.SMC
	var subnets []string
	var asJSON bool
	cmd := question("smc", "Say which of the recorded TCP traffic could move to SMC-R",
		"  collector smc --store history --subnet 10.1.0.0/16 --subnet 10.2.0.0/16",
		func(ctx context.Context, s query.Source) (string, *query.Coverage, error) {
			for _, text := range subnets {
				subnet, err := netip.ParsePrefix(strings.TrimSpace(text))
				if err != nil {
					return "", nil, fmt.Errorf("--subnet: %q is not a prefix: use one such as 10.1.0.0/16", text)
				}
				survey.Subnets = append(survey.Subnets, subnet.Masked())
			}
			holdMemory()
			report, err := survey.Run(ctx, s)
			if err == nil {
				err = cli.Print(report, asJSON)
			}
			return units.Count(report.Connections) + " connections", report.Coverage, err
		})
	f := cmd.Flags()
	f.StringSliceVar(&subnets, "subnet", nil, "a `prefix` that is one subnet; repeat it for more (default: each /24, and each IPv6 /64)")
	cli.Flag(f, &survey.Top, "top", "50", "the `number` of servers to list", conf.Within(1, query.MaxTop))
	memoryFlag(f, &survey.Memory)
	cli.JSONFlag(f, &asJSON)
	return cmd
}
