package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/dev/bench"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
)

// comparison returns a command that prints run's result.
func comparison(name, short string, run func(context.Context) (*bench.Comparison, error)) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: name, Short: short, Args: cli.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		c, err := run(cmd.Context())
		if err != nil {
			return err
		}
		return cli.Print(c, asJSON)
	}}
	cli.JSONFlag(cmd.Flags(), &asJSON)
	return cmd
}

func peersCommand() *cobra.Command {
	var peers bench.Peers
	run := func(ctx context.Context) (*bench.Comparison, error) {
		if err := isolate(ctx); err != nil {
			return nil, err
		}
		var line cli.Progress
		defer line.Clear()
		peers.Progress = progress(&line)
		return peers.Run(ctx)
	}
	cmd := comparison("peers", "Send the same frames to tcpdump, a UDP socket, DPDK and ringtap", run)
	durationFlag(cmd, &peers.Duration, "1s", "the `time` that each peer gets frames for in a round")
	cli.Flag(cmd.Flags(), &peers.Rounds, "runs", "5", "the `number` of rounds", conf.Within(1, 1000))
	cli.Flag(cmd.Flags(), &peers.Rate, "rate", "max", "the `rate` in packets a second, or max", units.ParseRateOrMax)
	cmd.Flags().StringSliceVar(&peers.Only, "only", nil, "run only the peers with these `names`, such as ringtap-probe,ringtap-mirror")
	return cmd
}

func cpuCommand() *cobra.Command {
	var duration time.Duration
	run := func(ctx context.Context) (*bench.Comparison, error) {
		return bench.CPU(ctx, duration)
	}
	cmd := comparison("cpu", "Time the CRC, the responder and the reader beside plain Go and ISA-L", run)
	durationFlag(cmd, &duration, "10s", "the `time` for all slices together")
	return cmd
}

func scaleCommand() *cobra.Command {
	var duration time.Duration
	var ring int64
	var streams int
	run := func(ctx context.Context) (*bench.Comparison, error) {
		powerOfTwo := streams&(streams-1) == 0
		if ring < 128<<20 || !powerOfTwo {
			return nil, fmt.Errorf("use a --ring of at least 128MiB, and a power of two for --streams")
		}
		return bench.Scale(ctx, duration, ring, streams)
	}
	cmd := comparison("scale", "Time a record in a large ring and among many streams, and an idle collector", run)
	durationFlag(cmd, &duration, "10s", "the `time` for all slices together")
	cli.Flag(cmd.Flags(), &ring, "ring", "8GiB", "the `size` of the large ring", cli.RingSize)
	cli.Flag(cmd.Flags(), &streams, "streams", "64", "the `number` of streams", conf.Within(2, 1024))
	return cmd
}

func diskCommand() *cobra.Command {
	var dir string
	var size int64
	var rounds int
	run := func(ctx context.Context) (*bench.Comparison, error) {
		if size < 1<<20 {
			return nil, fmt.Errorf("--size %s is too little to time: use at least 1MiB", units.Size(size))
		}
		return bench.Disk(ctx, dir, size, rounds)
	}
	cmd := comparison("disk", "Time the history beside its disk, and verify beside tshark", run)
	dirFlag(cmd, &dir)
	cli.Flag(cmd.Flags(), &size, "size", "1GiB", "the `size` of the records, and of the capture", units.ParseSize)
	cli.Flag(cmd.Flags(), &rounds, "runs", "5", "the `number` of rounds for the history", conf.Within(1, 1000))
	return cmd
}

func queryCommand() *cobra.Command {
	var q bench.Queries
	cmd := comparison("query", "Time questions to histories of several sizes, beside tshark and DuckDB", q.Run)
	dirFlag(cmd, &q.Dir)
	cli.Flag(cmd.Flags(), &q.Sizes, "records", "10M,100M", "the `numbers` of records in the histories", cli.List(units.ParseCount))
	cli.Flag(cmd.Flags(), &q.Beside, "tshark-records", "2M",
		"the `number` of records in the history that tshark gets as a capture", units.ParseCount)
	cli.Flag(cmd.Flags(), &q.Rounds, "runs", "3", "the `number` of rounds beside DuckDB, on the largest history", conf.Within(1, 1000))
	return cmd
}

func consoleCommand() *cobra.Command {
	var b bench.Console
	cmd := comparison("console", "Time the console's views beside DuckDB, and collection beside open pages", b.Run)
	dirFlag(cmd, &b.Dir)
	cmd.Flags().StringVar(&b.Keep, "keep", "", "keep the histories and their exports in this `directory`, and use those that are there")
	cli.Flag(cmd.Flags(), &b.Records, "records", "100M", "the `number` of records in each history", units.ParseCount)
	cli.Flag(cmd.Flags(), &b.Rounds, "runs", "3", "the `number` of rounds", conf.Within(1, 1000))
	cli.Flag(cmd.Flags(), &b.Rate, "rate", "3M", "the `rate` of collection, in records a second", units.ParseRate)
	durationFlag(cmd, &b.Duration, "12s", "the `time` of each run of collection")
	cmd.Flags().StringSliceVar(&b.Only, "only", nil, "time only the views with these `names`, such as top-src-scattered,collection")
	return cmd
}

func dropsCommand() *cobra.Command {
	var d bench.Drops
	cmd := comparison("drops", "Time drops beside flows, on the same packets at two switches", d.Run)
	dirFlag(cmd, &d.Dir)
	cli.Flag(cmd.Flags(), &d.Records, "records", "10M", "the `number` of records at each switch", units.ParseCount)
	cli.Flag(cmd.Flags(), &d.Memory, "table-memory", "1GiB", "the `size` of memory that each question's tables may take", units.ParseSize)
	cli.Flag(cmd.Flags(), &d.Rounds, "runs", "3", "the `number` of rounds", conf.Within(1, 1000))
	return cmd
}

func importCommand() *cobra.Command {
	var b bench.Import
	cmd := comparison("import", "Time an import beside tshark, on the same captures", b.Run)
	dirFlag(cmd, &b.Dir)
	cli.Flag(cmd.Flags(), &b.Packets, "packets", "1M", "the `number` of packets in each capture", units.ParseCount)
	cli.Flag(cmd.Flags(), &b.Rounds, "runs", "3", "the `number` of rounds", conf.Within(1, 1000))
	return cmd
}

func receiveCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "receive KIND INTERFACE",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE:   func(cmd *cobra.Command, args []string) error { return bench.Receive(cmd.Context(), args[0], args[1]) },
	}
}
