package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
)

func memoryFlag(f *pflag.FlagSet, to *int64) {
	cli.Flag(f, to, "max-memory", "1GiB", "the `size` of the table; more than fits takes more passes over the store", func(s string) (int64, error) {
		size, err := units.ParseSize(s)
		if err == nil && size < 1<<20 {
			err = fmt.Errorf("%s is too little: use at least 1MiB", s)
		}
		return size, err
	})
}

// holdMemory keeps garbage from doubling a large table's memory.
func holdMemory() { debug.SetGCPercent(10) }

func flowsCommand() *cobra.Command {
	var (
		out   output
		flows query.Flows
		ipfix string
		cmd   *cobra.Command
	)
	cmd = question("flows", "Add up the records for each direction of each flow",
		"  collector flows --store history --since 1h --top 10 --by retransmissions\n  collector flows --store history --ipfix 127.0.0.1:4739",
		func(ctx context.Context, s query.Source) (string, *query.Coverage, error) {
			if holdMemory(); cmd.Flags().Changed("by") {
				flows.Top = cmp.Or(flows.Top, query.MaxTop)
			}
			printer := query.NewFlowPrinter(os.Stdout, out.chosen())
			emit, finish := printer.Print, printer.Close
			if ipfix != "" {
				sender, err := export.DialIPFIX(ipfix)
				if err != nil {
					return "", nil, err
				}
				emit, finish = sender.Send, func(*query.Coverage) error { return sender.Close() }
			}
			read, err := flows.Run(ctx, s, emit)
			if err == nil {
				err = finish(read.Coverage)
			}
			found := fmt.Sprintf("%s flows in %s records", units.Count(read.Flows), units.Count(read.Matched))
			if flows.Top > 0 && read.Flows > uint64(flows.Top) {
				found = fmt.Sprintf("the top %d of %s", flows.Top, found)
			}
			if read.Passes > 1 {
				found += fmt.Sprintf(", in %d passes to stay within --max-memory", read.Passes)
			}
			return found, read.Coverage, err
		})
	f := cmd.Flags()
	cli.Flag(f, &flows.Top, "top", "", "show only this `number` of flows, the highest first", conf.Within(1, query.MaxTop))
	cli.Flag(f, &flows.By, "by", "bytes", "the `field` to rank by: packets, bytes, duration, retransmissions, rtt, zero_windows, resets, latency or queue", query.ParseMeasure)
	out.flags(cmd)
	f.StringVar(&ipfix, "ipfix", "", "send the flows to this `HOST:PORT` as IPFIX over UDP, in place of printing them")
	memoryFlag(f, &flows.Memory)
	return cmd
}

func burstsCommand() *cobra.Command {
	var out output
	var bursts query.Bursts
	cmd := question("bursts", "Find the busiest intervals of each egress port, and the flows in them",
		"  collector bursts --store history --since 14:02 --until 14:03 --interval 50us",
		func(ctx context.Context, s query.Source) (string, *query.Coverage, error) {
			found, coverage, err := bursts.Run(ctx, s)
			if err == nil {
				err = bursts.Print(os.Stdout, out.chosen(), found, coverage)
			}
			return fmt.Sprintf("%d intervals of %v, from %s records", len(found), bursts.Interval, units.Count(coverage.Matched)), coverage, err
		})
	f := cmd.Flags()
	cli.Flag(f, &bursts.Interval, "interval", "1ms", "the `time` that an interval lasts, from 1us up", func(s string) (time.Duration, error) {
		d, err := units.ParseDuration(s)
		if err == nil && (d < time.Microsecond || d > 24*time.Hour) {
			err = errors.New("it is out of range: use 1us to 24h")
		}
		return d, err
	})
	cli.Flag(f, &bursts.Top, "top", "3", "the `number` of intervals for each port", conf.Within(1, 1000))
	cli.Flag(f, &bursts.Flows, "flows", "3", "the `number` of flows to name in each", conf.Within(1, 1000))
	out.flags(cmd)
	return cmd
}
