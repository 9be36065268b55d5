package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
)

func endpointFlag(f *pflag.FlagSet, to *string) {
	f.StringVar(to, "s3-endpoint", "", "the `URL` of the S3 store (default: $AWS_ENDPOINT_URL, or Amazon's)")
}

func exportCommand() *cobra.Command {
	var format, out, endpoint string
	var force bool
	cmd := question("export", "Write the records as pcapng for Wireshark, or as Parquet for SQL engines",
		`  collector export --store history --format pcapng --out - port 443 | wireshark -k -i -
  collector export --store history --format parquet --out s3://telemetry/ringtap`,
		func(ctx context.Context, s query.Source) (_ string, coverage *query.Coverage, err error) {
			switch {
			case out == "":
				err = errors.New("--out is missing: name a file or - for pcapng, and a folder or s3:// URL for Parquet")
			case format == "pcapng":
				coverage, err = exportPcapng(ctx, s, out, force)
			default:
				var place export.Place
				if place, err = export.OpenPlace(out, endpoint); err == nil {
					coverage, err = export.Parquet(ctx, s, place, force)
				}
			}
			if err != nil {
				return "", nil, err
			}
			return units.Count(coverage.Matched) + " records exported", coverage, nil
		})
	f := cmd.Flags()
	cli.Flag(f, &format, "format", "pcapng", "the `format`: pcapng or parquet", cli.OneOf("pcapng", "parquet"))
	cli.Flag(f, &out, "out", "", "the `path` of the file (- for standard output), or for Parquet a folder or s3:// URL", cli.Path)
	f.BoolVar(&force, "force", false, "replace the file, or this store's earlier Parquet files")
	endpointFlag(f, &endpoint)
	return cmd
}

// exportPcapng gives a file its name only once it is whole.
func exportPcapng(ctx context.Context, s query.Source, path string, force bool) (*query.Coverage, error) {
	if path == "-" {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return nil, errors.New("a capture is not for a terminal: pipe it to `wireshark -k -i -`, or name a file")
		}
		return export.Pcapng(ctx, s, os.Stdout)
	}
	var f *os.File
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.Mode().IsRegular():
		f, err = os.OpenFile(path, os.O_WRONLY, 0)
	case err == nil && !force:
		return nil, fmt.Errorf("%s exists: name another file, or give --force to replace it", path)
	default:
		f, err = os.CreateTemp(filepath.Dir(path), ".partial-")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w; name a file in a directory that you can write to", path, errors.Unwrap(err))
	}
	coverage, err := export.Pcapng(ctx, s, f)
	if err = errors.Join(err, f.Close()); f.Name() == path {
		return coverage, err
	} else if err != nil {
		return nil, errors.Join(err, os.Remove(f.Name()))
	}
	return coverage, os.Rename(f.Name(), path)
}
