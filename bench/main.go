// Command bench measures ringtap: its loss against the packet rate, and its speed beside its peers.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
)

func main() {
	root := &cobra.Command{Use: "bench", Short: "Measure ringtap's loss against the packet rate, and its speed beside its peers"}
	cobra.EnableCommandSorting = false
	root.AddCommand(lossCommand(), peersCommand(), cpuCommand(), scaleCommand(), diskCommand(), queryCommand(),
		consoleCommand(), dropsCommand(), importCommand(), receiveCommand())
	cli.Main(root)
}

// isolate runs this program again in a network namespace of its own, and exits with
// its code. In that second process it returns nil.
func isolate(ctx context.Context) error {
	if lab.Isolated() {
		return nil
	}
	code, err := lab.Isolate(ctx)
	if err == nil {
		os.Exit(code)
	}
	return err
}

// progress shows the runs that are done and the time that is left: on one line of a terminal, or else a line for each.
func progress(line *cli.Progress) func(done, total int, what string) {
	start := time.Now()
	return func(done, total int, what string) {
		text := fmt.Sprintf("%d of %d: %s", done+1, total, what)
		if done > 0 {
			each := time.Since(start) / time.Duration(done)
			left := each * time.Duration(total-done)
			text += fmt.Sprintf(", %v left", left.Round(time.Second))
		}
		if cli.OnTerminal() {
			line.Show(cli.Bar(float64(done), float64(total)) + " " + text)
		} else {
			cli.Note(text)
		}
	}
}

func durationFlag(cmd *cobra.Command, to *time.Duration, initial, usage string) {
	cli.Flag(cmd.Flags(), to, "duration", initial, usage, func(s string) (time.Duration, error) {
		d, err := units.ParseDuration(s)
		if err == nil && (d < 10*time.Millisecond || d > time.Hour) {
			err = fmt.Errorf("%s is out of range: use 10ms to 1h", s)
		}
		return d, err
	})
}

func dirFlag(cmd *cobra.Command, to *string) {
	cli.Flag(cmd.Flags(), to, "dir", os.TempDir(), "a `directory` on the disk to measure", cli.Path)
}
