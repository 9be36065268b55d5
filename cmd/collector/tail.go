package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// tail prints a live feed, and keeps count of what it lacks.
type tail struct {
	remote
	choice
	output
	limit uint64

	printer                           *query.RecordPrinter
	printed, missed, skipped, untried uint64
	warned                            time.Time
}

func tailCommand() *cobra.Command {
	t := new(tail)
	cmd := &cobra.Command{
		Use:     "tail [FILTER]",
		Short:   "Print a running collector's records as they come",
		Example: "  collector tail tcp and port 443 and rst",
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := t.parse(args); err != nil {
				return err
			}
			return t.run(cmd.Context())
		},
	}
	cmd.Flags().SortFlags = false
	t.choice.flags(cmd)
	t.output.flags(cmd)
	cli.Flag(cmd.Flags(), &t.limit, "limit", "", "stop after this `number` of records", units.ParseCount)
	t.remote.flags(cmd.Flags())
	return cmd
}

func (t *tail) run(ctx context.Context) error {
	conn, err := t.dial()
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // fails only if it is closed already
	feed, err := api.NewCollectorServiceClient(conn).Tail(ctx, &api.TailRequest{Filter: t.filter, Switches: t.switches})
	if err == nil {
		_, err = feed.Recv()
	}
	if err != nil {
		return t.explain(err)
	}
	cli.Note("following " + t.address + " by " + t.protocol())
	t.printer = query.NewRecordPrinter(os.Stdout, t.chosen())
	for err == nil && (t.limit == 0 || t.printed < t.limit) {
		var resp *api.TailResponse
		if resp, err = feed.Recv(); err == nil {
			err = t.print(resp)
		}
	}
	if ctx.Err() != nil {
		err = nil // the usual way to end
	}
	defer cli.Note(fmt.Sprintf("%s records; %s", units.Count(t.printed), t.lacks()))
	return errors.Join(t.explain(err), t.printer.Close())
}

func (t *tail) lacks() string {
	n, text := units.Count, "telemetry loss: none"
	if t.missed > 0 {
		text = fmt.Sprintf("telemetry loss: %s records", n(t.missed))
	}
	if t.skipped > 0 {
		text += fmt.Sprintf("; this tail was too slow for %s", n(t.skipped))
	}
	if t.untried > 0 {
		text += fmt.Sprintf("; %s came too fast to be filtered", n(t.untried))
	}
	return text
}

func (t *tail) print(resp *api.TailResponse) error {
	before := t.missed + t.skipped + t.untried
	t.skipped, t.untried = t.skipped+resp.GetSkipped(), t.untried+resp.GetUntried()
	for _, b := range resp.GetBatches() {
		t.missed += b.GetLost() + b.GetOverrun()
		batch := &store.Batch{Switch: b.GetSwitch(), First: b.GetFirst(), Records: b.GetRecords(), Clock: store.Clock{Wall: b.GetClockWall(), Switch: b.GetClockSwitch()}}
		for i := 0; i < batch.Len() && (t.limit == 0 || t.printed < t.limit); i, t.printed = i+1, t.printed+1 {
			if err := t.printer.Print(batch, i); err != nil {
				return cli.OutputError(err)
			}
		}
	}
	if t.missed+t.skipped+t.untried > before && time.Since(t.warned) > time.Second {
		t.warned = time.Now()
		defer cli.Warn("so far, " + t.lacks())
	}
	return cli.OutputError(t.printer.Flush())
}
