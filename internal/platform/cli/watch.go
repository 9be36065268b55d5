package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/ringtap/ringtap/internal/platform/host"
)

// watching prints a result each second until ctx ends: over the last one on a
// terminal, and otherwise after it. Only a first failure ends it, so that it
// outlasts a restart of what it watches.
func watching(ctx context.Context, asJSON bool, get func() (fmt.Stringer, error)) error {
	for first := true; first || host.Sleep(ctx, time.Second); first = false {
		result, err := get()
		switch {
		case ctx.Err() != nil:
			return nil
		case first && result == nil:
			return err
		case !asJSON && term.IsTerminal(int(os.Stdout.Fd())):
			fmt.Print("\x1b[H\x1b[2J", time.Now().Format(time.TimeOnly), "\n\n")
		case !asJSON && !first:
			fmt.Println()
		}
		if result != nil {
			if err := Print(result, asJSON); err != nil {
				return err
			}
		}
		if err != nil && !errors.Is(err, ErrFault) {
			Warn(err.Error())
		}
	}
	return nil
}

// Show prints a result once, or with watch each second. A result may come with an error.
func Show(ctx context.Context, watch, asJSON bool, get func() (fmt.Stringer, error)) error {
	if watch {
		return watching(ctx, asJSON, get)
	}
	result, err := get()
	if result == nil {
		return err
	}
	return errors.Join(err, Print(result, asJSON))
}
