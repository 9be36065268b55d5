// Package cli is what ringtap's commands share: exit codes, flags and printing.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/doctor"
)

// ErrFault makes a command exit with 1: it did its job, and has reported a fault in what it looked at.
var ErrFault = errors.New("a fault was found")

// version is set when a release is linked.
var version string

// Version returns the release, or the module version that Go recorded.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if ok && version == "" {
		return info.Main.Version
	}
	return version
}

// Main runs a command and exits: with 0, with 1 for ErrFault, or with 2 for any
// other error. The first SIGINT or SIGTERM ends the command's context, and a
// second ends the process.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	root.Version = Version()
	root.SilenceErrors = true
	root.SilenceUsage = true
	if isPackaged() {
		root.Use = filepath.Base(os.Args[0])
		renameInHelp(root)
	}
	root.SetFlagErrorFunc(explainFlag)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		os.Exit(0)
	case errors.Is(err, ErrFault):
		os.Exit(1)
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	case strings.HasPrefix(err.Error(), "unknown command") && !strings.Contains(err.Error(), "Did you mean"):
		err = fmt.Errorf("%w: see `%s --help`", err, root.Name())
	}
	joinSuggestions := strings.NewReplacer("\n\nDid you mean this?\n\t", ": did you mean ", "\n\t", " or ")
	for line := range strings.SplitSeq(joinSuggestions.Replace(err.Error()), "\n") {
		if line != "" {
			fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), asInstalled(line))
		}
	}
	os.Exit(2)
}

func explainFlag(cmd *cobra.Command, err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "unknown flag: ")
	if unknown {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		hint := conf.Suggest(name, names)
		if strings.HasSuffix(hint, "?") {
			return fmt.Errorf("unknown flag %s: %s", name, hint)
		}
	}

	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if ok && strings.Contains(invalid.Unwrap().Error(), ": use ") {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
}

// NoArgs refuses arguments, and says where to look.
func NoArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%q is not a flag, and `%s` takes nothing else: see --help", args[0], cmd.CommandPath())
	}
	return nil
}

// Print prints a result on standard output: as one JSON object, or as its text.
func Print(result fmt.Stringer, asJSON bool) (err error) {
	if asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(result)
	} else {
		_, err = io.WriteString(os.Stdout, asInstalled(result.String()))
	}
	return OutputError(err)
}

// PrintDiagnosis prints a doctor's report, and returns ErrFault if that has one.
func PrintDiagnosis(report *doctor.Report, asJSON bool) error {
	err := Print(report, asJSON)
	if err != nil || report.Sound() {
		return err
	}
	return ErrFault
}

// OutputError words a failure to print.
func OutputError(err error) error {
	if err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return nil
}

// Warn prints a warning on standard error.
func Warn(text string) { Note("warning: " + text) }

// Note prints a line on standard error.
func Note(text string) { fmt.Fprintln(os.Stderr, asInstalled(text)) }

// Logger adds the flags for a service's log, and returns what makes the logger once they are read.
func Logger(flags *pflag.FlagSet) func() *slog.Logger {
	level := slog.LevelInfo
	format := "text"
	Flag(flags, &level, "log-level", "info", "log from this `level` up: debug, info, warn or error", parseLevel)
	Flag(flags, &format, "log-format", format, "log in this `format`: text or json", OneOf("text", "json"))
	return func() *slog.Logger {
		opts := &slog.HandlerOptions{Level: level, ReplaceAttr: renameInLog}
		if format == "json" {
			return slog.New(slog.NewJSONHandler(os.Stderr, opts))
		}
		return slog.New(slog.NewTextHandler(os.Stderr, opts))
	}
}

// renameInLog applies asInstalled to a log line's message and errors.
func renameInLog(_ []string, a slog.Attr) slog.Attr {
	err, isError := a.Value.Any().(error)
	if isError {
		return slog.String(a.Key, asInstalled(err.Error()))
	}
	if a.Value.Kind() == slog.KindString {
		return slog.String(a.Key, asInstalled(a.Value.String()))
	}
	return a
}

func parseLevel(s string) (l slog.Level, err error) {
	if l.UnmarshalText([]byte(s)) != nil {
		err = fmt.Errorf("%q is not a level: use debug, info, warn or error", s)
	}
	return l, err
}
