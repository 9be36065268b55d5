package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/cli"
	"github.com/ringtap/ringtap/internal/report"
	"github.com/ringtap/ringtap/internal/rpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// remote is a running collector.
type remote struct {
	address  string
	security rpc.Security
}

func (r *remote) flags(f *pflag.FlagSet) {
	f.StringVar(&r.address, "collector", defaultAddress, "the `HOST:PORT` of the collector's service")
	cli.ClientSecurity(f, &r.security)
}

func (r *remote) explain(err error) error {
	return rpc.Explain(err, "the collector", r.address, "start `collector serve`")
}

func (r *remote) status(ctx context.Context, req *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	conn, err := rpc.Dial(r.address, r.security)
	if err != nil {
		return nil, err
	}
	defer conn.Close() //nolint:errcheck // fails only if it is closed already
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := api.NewCollectorServiceClient(conn).GetStatus(ctx, req)
	return status, r.explain(err)
}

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
