package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/rpc"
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

	printer  *output.RecordPrinter
	coverage tailCoverage
	warned   time.Time
}

// tailCoverage says what a tail has printed, and what it lacks.
type tailCoverage struct {
	Matched uint64 `json:"matched"`
	Lost    uint64 `json:"lost"`
	Overrun uint64 `json:"overrun"`
	// TooSlow records passed the filter, and found this tail's queue full.
	TooSlow uint64 `json:"too_slow"`
	// Untried records came too fast for the filter.
	Untried        uint64 `json:"untried"`
	UnknownVersion uint64 `json:"unknown_version"`
	// Interrupted means that the feed broke off, so more may be lacking than was counted.
	Interrupted bool `json:"interrupted"`
}

func (c tailCoverage) lacking() uint64 {
	return c.Lost + c.Overrun + c.TooSlow + c.Untried + c.UnknownVersion
}

func (c tailCoverage) String() string {
	text := "telemetry loss: none"
	if c.Lost+c.Overrun > 0 {
		text = fmt.Sprintf("telemetry loss: %s records", units.Count(c.Lost+c.Overrun))
	}
	if c.Interrupted {
		text += " until the feed broke off"
	}
	if c.TooSlow > 0 {
		text += fmt.Sprintf("; this tail was too slow for %s", units.Count(c.TooSlow))
	}
	if c.Untried > 0 {
		text += fmt.Sprintf("; %s came too fast to be filtered", units.Count(c.Untried))
	}
	if c.UnknownVersion > 0 {
		text += fmt.Sprintf("; %s are of an unknown version (upgrade the collector)", units.Count(c.UnknownVersion))
	}
	return text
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
	t.coverage.Interrupted = rpc.Unreachable(err)
	err = errors.Join(t.explainEnd(err), t.printer.CloseWith(t.coverage))
	cli.Note(fmt.Sprintf("%s records; %v", units.Count(t.coverage.Matched), t.coverage))
	return err
}

// explainEnd words the error that ended a feed. The collector has answered, so its address is not at fault.
func (t *tail) explainEnd(err error) error {
	if !rpc.Unreachable(err) {
		return t.explain(err)
	}
	const causes = "the collector has stopped, or this tail was suspended or cut off for over"
	return fmt.Errorf("the feed from %s broke off: %s %.0f minutes; run it again, and `collector query` for what it missed",
		t.address, causes, service.MaxSilence.Minutes())
}

// follow prints the feed until it ends, or the limit is reached.
func (t *tail) follow(feed api.CollectorService_TailClient) error {
	for t.limit == 0 || t.coverage.Matched < t.limit {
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

func (t *tail) print(response *api.TailResponse) error {
	c := &t.coverage
	lackedBefore := c.lacking()
	c.TooSlow += response.GetSkipped() - response.GetUnknownVersion()
	c.UnknownVersion += response.GetUnknownVersion()
	c.Untried += response.GetUntried()
	for _, b := range response.GetBatches() {
		c.Lost += b.GetLost()
		c.Overrun += b.GetOverrun()
		if err := t.printBatch(b); err != nil {
			return err
		}
	}
	if err := t.printer.Flush(); err != nil {
		return err
	}

	lacksMore := c.lacking() > lackedBefore
	if lacksMore && time.Since(t.warned) > time.Second {
		t.warned = time.Now()
		cli.Warn("so far, " + c.String())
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
	if t.limit > 0 && t.coverage.Matched+uint64(batch.Len()) > t.limit {
		batch = batch.Slice(0, int(t.limit-t.coverage.Matched))
	}
	t.coverage.Matched += uint64(batch.Len())
	return t.printer.Print(&batch)
}
