package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/cli"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func statusCommand() *cobra.Command {
	var target remote
	var asJSON, watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running collector's ledgers",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			req := new(api.GetStatusRequest)
			if !asJSON {
				req.MaxMissing = new(uint32(report.ShownRanges))
			}
			return cli.Show(cmd.Context(), watch, asJSON, func() (fmt.Stringer, error) {
				status, err := target.status(cmd.Context(), req)
				if err != nil {
					return nil, err
				}
				return report.NewStatus(status), nil
			})
		},
	}
	target.flags(cmd.Flags())
	cli.JSONFlag(cmd.Flags(), &asJSON)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again each second")
	return cmd
}
