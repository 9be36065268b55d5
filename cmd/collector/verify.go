package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/source/capture"
)

func verifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify CAPTURE",
		Short: "Check the ICRCs and PSNs of any RoCE capture",
		Long: "Check the ICRC of each RoCE frame in a capture (- for standard input), and the PSN\n" +
			"sequence of each queue pair. Exits with 1 if an ICRC is bad or a PSN is missing.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("verify takes one capture: name a pcap or pcapng file, or - for standard input")
			}
			return verify(cmd.Context(), args[0], asJSON)
		},
	}
	cli.JSONFlag(cmd.Flags(), &asJSON)
	return cmd
}

func verify(ctx context.Context, path string, asJSON bool) error {
	reader, err := capture.Open(path)
	if err != nil {
		return err
	}
	defer reader.Close() //nolint:errcheck // only read
	verdict, err := capture.Verify(ctx, reader)
	if err != nil {
		return err
	}

	for _, warning := range reader.Warnings() {
		cli.Warn(warning)
	}
	if verdict.RoCEV1+verdict.RoCEV2 == 0 {
		cli.Warn(reader.Name() + " has no RoCE frame")
	}
	if err := cli.Print(verifyReport{verdict}, asJSON); err != nil {
		return err
	}
	if !verdict.Sound() {
		return cli.ErrFault
	}
	return nil
}

type verifyReport struct{ *capture.Verdict }

func (v verifyReport) String() string {
	n := units.Count
	var text strings.Builder
	text.WriteString(report.Table([][]string{
		{"Frames", fmt.Sprintf("%s, of which %s RoCE v1 and %s RoCE v2", n(v.Frames), n(v.RoCEV1), n(v.RoCEV2))},
		{"ICRC", fmt.Sprintf("%s good, %s bad, %s cut off by the snap length", n(v.ICRCGood), n(v.ICRCBad), n(v.Truncated))},
		{"PSN", fmt.Sprintf("%s missing, %s duplicate, %s NAKs", n(v.PSNMissing), n(v.PSNDuplicate), n(v.NAKs))},
		{"Queue pairs", fmt.Sprint(v.QueuePairs)},
	}))
	for _, frame := range v.BadFrames {
		fmt.Fprintf(&text, "  frame %d has a bad ICRC\n", frame)
	}
	for _, gap := range v.Gaps {
		psns := fmt.Sprint("PSN ", gap.First)
		if gap.Last != gap.First {
			psns = fmt.Sprintf("PSNs %d-%d", gap.First, gap.Last)
		}
		fmt.Fprintf(&text, "  %v to %v, QP %#x, lacks %s\n", gap.Src, gap.Dst, gap.QP, psns)
	}
	if v.Untracked > 0 {
		fmt.Fprintf(&text, "  the PSNs of %s frames were not followed: too many queue pairs\n", n(v.Untracked))
	}
	return text.String()
}
