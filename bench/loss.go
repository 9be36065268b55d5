package main

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/dev/bench"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
)

func lossCommand() *cobra.Command {
	var (
		loss   bench.Loss
		out    string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "loss",
		Short: "Sweep the packet rate through a controller and a collector, and plot the loss",
		Example: `  bench loss
  bench loss --link memory --rates 5M,10M,15M --runs 3 --buffer memory
  bench loss --store --rates 15M --buffer memory
  bench loss --find-max --rates 200M --runs 3 --lanes 2
  bench loss --link external --config lab.yaml --set-rate 'ssh generator set-rate {rate}'`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runLoss(cmd.Context(), &loss, out, asJSON) },
	}
	links := slices.Sorted(maps.Keys(bench.Links))
	f := cmd.Flags()
	f.SortFlags = false
	cli.Flag(f, &loss.Link, "link", "dma", "the `link`: dma, memory, udp, veth, bmv2 or external", cli.OneOf(links...))
	cli.Flag(f, &loss.Rates, "rates", "15M,20M,25M,30M,35M,40M", "the `rates`, in packets a second", cli.List(units.ParseRate))
	cli.Flag(f, &loss.Runs, "runs", "10", "the `number` of runs for each rate and buffer", conf.Within(1, 1000))
	cli.Flag(f, &loss.Buffers, "buffer", "memory,disk", "the `kinds` of ring", cli.List(cli.OneOf("memory", "disk")))
	durationFlag(cmd, &loss.Duration, "2s", "the `time` that each run sends for")
	cli.Flag(f, &loss.Ring, "ring", "", "the ring's `size` (default: up to 1GiB, so that every run laps it three times)", cli.RingSize)
	cli.Flag(f, &loss.Lanes, "lanes", "", "the `number` of queue pairs and rings that share the records (default: 1, or as in --config)",
		conf.Within(1, config.MaxSpread))
	f.BoolVar(&loss.Store, "store", false, "keep a history of everyday traffic, and count what is not stored as loss")
	dirFlag(cmd, &loss.Dir)
	cli.Flag(f, &loss.Engine, "engine", "auto", "the veth link's `engine`: auto, xdp or packet", cli.OneOf("auto", "xdp", "packet"))
	f.BoolVar(&loss.FindMax, "find-max", false, "search up to the highest of --rates for the highest rate without loss")
	cli.Flag(f, &loss.Config, "config", "", "the external link's controller config `file`, with one switch", cli.Path)
	f.StringVar(&loss.SetRate, "set-rate", "",
		"the external link's shell `command`, which sets the generator to {rate} or $RATE; 0 stops it")
	f.BoolVar(&loss.Insecure, "insecure", false, "allow connecting off loopback without TLS")
	cli.Flag(f, &out, "out", "results", "the `directory` for the JSON, the CSV and the plots", cli.Path)
	cli.JSONFlag(f, &asJSON)
	return cmd
}

// runLoss runs a sweep, and saves and prints the runs that were complete even if a later one failed.
func runLoss(ctx context.Context, loss *bench.Loss, out string, asJSON bool) error {
	if err := errors.Join(loss.Check(), cli.CheckOutputDir(out, "--out")); err != nil {
		return err
	}
	if loss.NeedsIsolation() {
		if err := isolate(ctx); err != nil {
			return err
		}
	}
	var line cli.Progress
	loss.Progress = progress(&line)
	sweep, runErr := loss.Run(ctx)
	line.Clear()
	if len(sweep.Runs) == 0 {
		return errors.Join(runErr, ctx.Err())
	}
	stem := filepath.Join(out, "loss-"+loss.Link+time.Now().Format("-20060102-150405"))
	saveErr := sweep.Save(stem)
	printErr := cli.Print(sweep, asJSON)
	if saveErr == nil {
		cli.Note("Saved as " + stem + ".json, .csv, .svg and .png")
	}
	return errors.Join(runErr, saveErr, printErr)
}
