package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// tshark times a run over count packets, with no names looked up.
func tshark(ctx context.Context, count uint64, args ...string) (r Result, output []byte) {
	r, err := timed("tshark", count, func() (err error) {
		output, err = exec.CommandContext(ctx, "tshark", append([]string{"-n"}, args...)...).Output()
		return err
	})
	if err == nil {
		return r, output
	}
	failed, started := errors.AsType[*exec.ExitError](err)
	if !started {
		return skipped("tshark", errors.New("it is not installed: apt install tshark")), nil
	}
	return skipped("tshark", fmt.Errorf("%w: %s", err, bytes.TrimSpace(failed.Stderr))), nil
}
