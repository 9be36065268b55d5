package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/platform/host"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func (l *Loss) externalSwitch() (*config.Switch, error) {
	cfg, err := config.Load(l.Config)
	if err != nil {
		return nil, err
	}
	if len(cfg.Switches) != 1 {
		return nil, fmt.Errorf("%s has %d switches: give a config with the one to measure", l.Config, len(cfg.Switches))
	}
	if l.Lanes > 0 {
		if err := cfg.Switches[0].Telemetry.SetLanesEach(l.Lanes); err != nil {
			return nil, fmt.Errorf("--lanes: %w", err)
		}
	}
	return cfg.Switches[0], controller.Check(cfg, controller.Options{Insecure: l.Insecure})
}

func (l *Loss) setRate(rate float64) error {
	text := strconv.FormatFloat(rate, 'f', 0, 64)
	cmd := exec.Command("sh", "-c", strings.ReplaceAll(l.SetRate, "{rate}", text))
	cmd.Env = append(os.Environ(), "RATE="+text)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("--set-rate fails for rate %s (%w): %s", text, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// externalSettling is how long a generator gets to reach its rate, or to stop.
const externalSettling = 500 * time.Millisecond

// measureExternal gives the run streams of its own, and reads the rate from the switch's counter.
func (l *Loss) measureExternal(ctx context.Context, r *Run) error {
	cfg, err := l.externalSwitch()
	if err != nil {
		return err
	}
	driver := controller.NewDriver(cfg, controller.Options{Insecure: l.Insecure})
	defer driver.Close()
	if err := errors.Join(l.setRate(0), driver.Remove(ctx)); err != nil {
		return err
	}
	if err := driver.Apply(ctx); err != nil {
		return err
	}
	before, err := driver.Inspect(ctx)
	if err == nil {
		r.OfferedPPS, err = l.offer(ctx, driver, r.TargetPPS)
	}

	// The generator is stopped and the stream closed, whatever went wrong.
	uncancelled := context.WithoutCancel(ctx)
	err = errors.Join(err, l.setRate(0), ctx.Err())
	time.Sleep(externalSettling)
	err = errors.Join(err, driver.Remove(uncancelled))
	if err != nil {
		return err
	}
	after, err := driver.Inspect(uncancelled)
	if err != nil {
		return err
	}
	r.SwitchDropped = switchDropped(after.Counters) - switchDropped(before.Counters)
	r.book(streamsOfRun(before.Streams, after.Streams), after.Engine)
	return nil
}

// offer starts the generator, and returns the rate at which the switch matched packets during the run.
func (l *Loss) offer(ctx context.Context, driver *controller.Driver, rate float64) (float64, error) {
	if err := l.setRate(rate); err != nil {
		return 0, err
	}
	start, err := inspectAfter(ctx, driver, externalSettling)
	if err != nil {
		return 0, err
	}
	end, err := inspectAfter(ctx, driver, l.Duration)
	if err != nil {
		return 0, err
	}
	matched := end.Counters.GetMatched() - start.Counters.GetMatched()
	return float64(matched) / end.Read.Sub(start.Read).Seconds(), nil
}

func inspectAfter(ctx context.Context, driver *controller.Driver, wait time.Duration) (*controller.Report, error) {
	if !host.Sleep(ctx, wait) {
		return nil, ctx.Err()
	}
	return driver.Inspect(ctx)
}

// streamsOfRun returns the final state of the streams that were open when the run began.
func streamsOfRun(before, after []*api.Stream) (streams []*api.Stream) {
	for _, opened := range before {
		if opened.GetClosed() != nil {
			continue
		}
		for _, s := range after {
			if s.GetTarget().GetEpoch() == opened.GetTarget().GetEpoch() {
				streams = append(streams, s)
			}
		}
	}
	return streams
}
