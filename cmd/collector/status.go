package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/cli"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func statusCommand() *cobra.Command {
	var targets remotes
	var asJSON, watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the ledgers of running collectors",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			collectors, err := targets.dial(cmd.Context())
			if err != nil {
				return err
			}
			req := new(api.GetStatusRequest)
			if !asJSON {
				req.MaxMissing = new(uint32(report.ShownRanges))
			}
			return cli.Show(cmd.Context(), watch, asJSON, func() (fmt.Stringer, error) { return statusOf(cmd.Context(), collectors, req) })
		},
	}
	targets.flags(cmd.Flags(), defaultAddress)
	cli.JSONFlag(cmd.Flags(), &asJSON)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again each second")
	return cmd
}

// statusOf asks all collectors at once. If only some answer, the result comes with an error.
func statusOf(ctx context.Context, collectors []*remote, req *api.GetStatusRequest) (fmt.Stringer, error) {
	answers := make([]*api.GetStatusResponse, len(collectors))
	failures := make([]error, len(collectors))
	var asked sync.WaitGroup
	for i, c := range collectors {
		asked.Go(func() { answers[i], failures[i] = c.status(ctx, req) })
	}
	asked.Wait()

	all := report.NewStatuses()
	for i, c := range collectors {
		if failures[i] != nil {
			all.AddUnanswered(c.address, failures[i])
		} else {
			all.Add(c.address, report.NewStatus(answers[i]))
		}
	}
	switch {
	case len(all.Collectors) == 0:
		return nil, errors.Join(failures...)
	case len(collectors) == 1:
		return all.Collectors[0].Status, nil
	case all.Partial:
		return all, cli.ErrFault
	}
	return all, nil
}
