package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// tail prints a live feed, and keeps count of what it lacks.
type tail struct {
	remote
	choice
	printing
	limit uint64

	printer                           *output.RecordPrinter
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
	t.printing.flags(cmd)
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
	if err != nil {
		return t.explain(err)
	}
	if _, err := feed.Recv(); err != nil { // an empty response, which says that the feed has begun
		return t.explain(err)
	}
	cli.Note("following " + t.address + " by " + t.protocol())

	t.printer = output.NewRecordPrinter(os.Stdout, t.format())
	err = t.follow(feed)
	if ctx.Err() != nil {
		err = nil // the usual way to end
	}
	err = errors.Join(t.explain(err), t.printer.Close())
	cli.Note(fmt.Sprintf("%s records; %s", units.Count(t.printed), t.lacks()))
	return err
}

// follow prints the feed until it ends, or the limit is reached.
func (t *tail) follow(feed api.CollectorService_TailClient) error {
	for t.limit == 0 || t.printed < t.limit {
		response, err := feed.Recv()
		if err != nil {
			return err
		}
		if err := t.print(response); err != nil {
			return cli.OutputError(err)
		}
	}
	return nil
}

func (t *tail) lacks() string {
	text := "telemetry loss: none"
	if t.missed > 0 {
		text = fmt.Sprintf("telemetry loss: %s records", units.Count(t.missed))
	}
	if t.skipped > 0 {
		text += fmt.Sprintf("; this tail was too slow for %s", units.Count(t.skipped))
	}
	if t.untried > 0 {
		text += fmt.Sprintf("; %s came too fast to be filtered", units.Count(t.untried))
	}
	return text
}

func (t *tail) print(response *api.TailResponse) error {
	lackedBefore := t.missed + t.skipped + t.untried
	t.skipped += response.GetSkipped()
	t.untried += response.GetUntried()
	for _, b := range response.GetBatches() {
		t.missed += b.GetLost() + b.GetOverrun()
		if err := t.printBatch(b); err != nil {
			return err
		}
	}
	if err := t.printer.Flush(); err != nil {
		return err
	}

	lacksMore := t.missed+t.skipped+t.untried > lackedBefore
	if lacksMore && time.Since(t.warned) > time.Second {
		t.warned = time.Now()
		cli.Warn("so far, " + t.lacks())
	}
	return nil
}

func (t *tail) printBatch(b *api.Batch) error {
	batch := store.Batch{
		Switch:  b.GetSwitch(),
		First:   b.GetFirst(),
		Records: b.GetRecords(),
		Clock:   store.Clock{Wall: b.GetClockWall(), Switch: b.GetClockSwitch()},
	}
	if t.limit > 0 && t.printed+uint64(batch.Len()) > t.limit {
		batch = batch.Slice(0, int(t.limit-t.printed))
	}
	t.printed += uint64(batch.Len())
	return t.printer.Print(&batch)
}
