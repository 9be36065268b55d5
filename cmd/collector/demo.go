package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/demo/fabric"
	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// demoPackets is how many packets the demo generates if --count is not given.
const demoPackets = 1_000_000

func demoCommand() *cobra.Command {
	var asJSON bool
	var buffer string
	var live liveDemo
	var progress cli.Progress
	setup := &demo.Demo{Warn: func(text string) {
		progress.Clear()
		cli.Warn(text)
	}}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a soft switch, a controller and a collector in one process",
		Example: `  collector demo --web
  collector demo
  collector demo --count 1000 --drop 5,100-199 --corrupt 700
  collector demo --pcap traffic.pcapng --store history && collector query --store history`,
		Args: live.takeAddress,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("web") {
				return live.run(cmd, fabric.Options{Store: setup.Collector.HistoryDir, Seed: setup.Faults.Seed}, asJSON)
			}
			if setup.Capture == "" && setup.Count == 0 {
				setup.Count = demoPackets
			}
			if err := chooseBuffer(cmd.Flags(), &setup.Collector, &buffer); err != nil {
				return err
			}
			setup.Disk = buffer == "disk"
			if cli.OnTerminal() {
				setup.Progress = demoProgress(&progress, setup.Count)
			}
			result, err := setup.Run(cmd.Context())
			progress.Clear()
			if err != nil {
				return err
			}
			return cli.Print(newDemoReport(setup, result), asJSON)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	live.flags(f)
	demoFlags(f, setup, &buffer)
	cli.JSONFlag(f, &asJSON)
	return cmd
}

func demoFlags(f *pflag.FlagSet, setup *demo.Demo, buffer *string) {
	cli.Flag(f, &setup.Capture, "pcap", "", "play this capture `file` once (- for standard input) in place of generated traffic", cli.Path)
	cli.Flag(f, &setup.Tunnels, "tunnels", "outer",
		"the `headers` to record of a VXLAN or Geneve packet: outer or inner", cli.OneOf("outer", "inner"))
	cli.Flag(f, &setup.Count, "count", "", "stop after this `number` of packets (default 1M, or the whole capture)", units.ParseCount)
	cli.Flag(f, &setup.Rate, "rate", "250k",
		"packets a second, or max: the `rate` that the reader and the history keep up with", units.ParseRateOrMax)
	cli.Flag(f, &setup.Link, "link", "",
		"the `link` to the collector: udp (on loopback; the default where it can serve) or memory", cli.OneOf("udp", "memory"))
	cli.Flag(f, &setup.Form, "roce", "v2", "the `form` of RoCE: v1, v2 or v2-ipv6", roce.ParseForm)
	cli.Flag(f, &setup.Transport, "transport", "uc", "the RDMA `transport`: uc or rc", roce.ParseTransport)
	cli.Flag(f, &setup.Lanes, "lanes", "1", "the `number` of queue pairs and rings that share the flows", conf.Within(1, config.MaxSpread))
	storageFlags(f, &setup.Collector, buffer)
	cli.Flag(f, &setup.Wire, "wire", "", "write the frames as the switch sent them to this pcap `file`", cli.Path)
	cli.Flag(f, &setup.Faults.Drop, "drop", "",
		"lose these `frames` on the link: numbers from 0 (5,100-199) or a share (1%)", demo.ParseFrameSet)
	cli.Flag(f, &setup.Faults.Corrupt, "corrupt", "", "flip one bit of the record in these `frames`", demo.ParseFrameSet)
	f.Uint64Var(&setup.Faults.Seed, "seed", 1, "the `number` that generated traffic and shares of frames follow from")
}

// demoProgress returns a function that shows a status on one line. That has a bar if count is not 0.
func demoProgress(progress *cli.Progress, count uint64) func(*api.GetStatusResponse) {
	start := time.Now()
	return func(status *api.GetStatusResponse) {
		totals := report.NewStatus(status).Totals()
		bar := ""
		if count > 0 {
			bar = cli.Bar(float64(totals.Sent), float64(count)) + " "
		}
		rate := units.Rate(float64(totals.Sent) / time.Since(start).Seconds())
		collected := units.Count(totals.Collected)
		missing := units.Count(totals.Lost + totals.Overrun)
		progress.Show(fmt.Sprintf("%scollected %s  lost %s  %s", bar, collected, missing, rate))
	}
}

type demoReport struct {
	report.Status
	report.Totals
	RatePPS float64 `json:"rate_pps"`
	Link    string  `json:"link"`
	NotIP   uint64  `json:"not_ip"`
	// LeftOut splits NotIP by type. Unparsed packets are IP, in a form that a switch does not read.
	LeftOut  map[string]uint64 `json:"left_out"`
	Unparsed uint64            `json:"unparsed"`

	setup  *demo.Demo
	result *demo.Result
}

func newDemoReport(setup *demo.Demo, result *demo.Result) *demoReport {
	r := &demoReport{Status: report.NewStatus(result.Status), Link: result.Link, setup: setup, result: result}
	r.NotIP = result.LeftOut.NotIP.Total()
	r.LeftOut = result.LeftOut.NotIP.ByName()
	r.Unparsed = result.LeftOut.Unparsed
	r.Totals = r.Status.Totals()
	r.RatePPS = float64(r.Sent) / max(result.Played.Elapsed, time.Nanosecond).Seconds()
	return r
}

func (r *demoReport) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "The soft switch wrote the headers of %s packets to the collector's ring as RDMA WRITEs,\n", units.Count(r.Sent))
	fmt.Fprintf(&text, "at %s over the %s link. CRC kernel: %s.\n", units.Rate(r.RatePPS), r.Link, r.ICRCKernel)
	if r.NotIP > 0 {
		fmt.Fprintf(&text, "%s packets of the capture are not IP, and make no record: %s.\n", units.Count(r.NotIP), listLeftOut(r.LeftOut))
	}
	if r.Unparsed > 0 {
		const format = "%s packets are IP in a form that a switch does not parse, such as PPPoE. `%s import` reads those.\n"
		fmt.Fprintf(&text, format, units.Count(r.Unparsed), cli.Program("collector"))
	}
	fmt.Fprintf(&text, "\n%v", r.Books)
	if len(r.result.Sample) > 0 {
		text.WriteString("\nThe first records:\n")
		printer := output.NewRecordPrinter(&text, output.Table)
		for i := range r.result.Sample {
			_ = printer.Print(&r.result.Sample[i]) // a Builder never fails
		}
		_ = printer.Close()
	}
	dir := r.setup.Collector.HistoryDir
	if dir != "" {
		fmt.Fprintf(&text, "\nAll of them: %s query --store %s\n", cli.Program("collector"), dir)
	}
	return text.String()
}
