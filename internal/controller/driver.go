// Package controller keeps switches as a config says, over P4Runtime, and joins
// each to its collectors. It holds no state of its own that matters: all of it
// can be read back from the switch and the collectors.
//
// Package plan decides what to do. A Driver gives each of its steps to a worker:
// it has one for the switch, and one for each collector.
package controller

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/platform/rpc"
)

// DefaultElection leaves room for a standby controller below it.
const DefaultElection = 10

// Options configures the drivers of all switches.
type Options struct {
	// Election is the P4Runtime election id. Zero means DefaultElection.
	Election uint64
	// ReplacePipeline allows a program that is not the wanted one to be replaced.
	ReplacePipeline bool
	// DryRun reports changes and makes none.
	DryRun bool
	// Insecure allows every connection to go without TLS.
	Insecure bool
	// Changed, if set, is called for each change, from that switch's goroutine.
	Changed func(switchName, change string)
	Log     *slog.Logger

	// ClockZero, if set, returns the wall time at which the switch's clock read 0.
	ClockZero func() time.Time
	// WatchTelemetry records even RoCE to the collector, for a switch that replays a capture.
	WatchTelemetry bool
}

func (o *Options) secure(s rpc.Security) rpc.Security {
	s.Insecure = s.Insecure || o.Insecure
	return s
}

// Driver drives one switch. Only Reconfigure and Health may be called while another method runs.
type Driver struct {
	opts   Options
	config *config.Switch
	next   atomic.Pointer[config.Switch]

	healthMu sync.Mutex
	health   Health

	collectors map[string]*collectorWorker // by address
	memory     plan.Memory
}

// NewDriver returns a driver. It connects to nothing yet.
func NewDriver(cfg *config.Switch, opts Options) *Driver {
	opts.Election = cmp.Or(opts.Election, DefaultElection)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	return &Driver{opts: opts, config: cfg, collectors: map[string]*collectorWorker{}, health: Health{Err: errNotReached}}
}

// Close closes the connections to collectors. The switch goes on sending to them.
func (d *Driver) Close() {
	for _, c := range d.collectors {
		c.disconnect()
	}
}

// collector returns the worker for a collector's address. It makes one, or updates its config, if need be.
func (d *Driver) collector(cfg config.Collector) *collectorWorker {
	cfg.Security = d.opts.secure(cfg.Security)
	c := d.collectors[cfg.Address]
	if c == nil {
		c = new(collectorWorker)
		d.collectors[cfg.Address] = c
	}
	if c.config != cfg {
		c.disconnect()
		c.config = cfg
	}
	return c
}

func (d *Driver) changed(change string) {
	d.updateHealth(func(h *Health) { h.Changes++ })
	if d.opts.Changed != nil {
		d.opts.Changed(d.config.Name, change)
	}
}

// switchFailure puts the switch's name before each line of an error.
type switchFailure struct {
	name string
	err  error
}

func (f switchFailure) Unwrap() error { return f.err }

func (f switchFailure) Error() string {
	prefix := fmt.Sprintf("switch %s: ", f.name)
	return prefix + strings.ReplaceAll(f.err.Error(), "\n", "\n"+prefix)
}

// named puts the switch's name in an error, if there is one.
func (d *Driver) named(err error) error {
	if err == nil {
		return nil
	}
	return switchFailure{d.config.Name, err}
}

// Apply makes the switch as its config says, once. It does all that it can, and returns every failure.
func (d *Driver) Apply(ctx context.Context) error { return d.named(d.passOnce(ctx, plan.Apply)) }

// Remove takes away what ringtap installed, and closes the streams with their final counts.
func (d *Driver) Remove(ctx context.Context) error { return d.named(d.passOnce(ctx, plan.Remove)) }

// Withdraw is Remove, but leaves the switch forwarding as it does.
func (d *Driver) Withdraw(ctx context.Context) error { return d.named(d.passOnce(ctx, plan.Withdraw)) }

// passOnce makes one pass, over a connection of its own.
func (d *Driver) passOnce(ctx context.Context, goal plan.Goal) error {
	sw, err := d.connect(ctx, !d.opts.DryRun)
	if err != nil {
		return err
	}
	defer sw.disconnect()
	if err := sw.checkPrimary(); err != nil {
		return err
	}
	if goal == plan.Apply {
		err = sw.ensurePipeline(ctx)
	} else {
		_, err = sw.attach(ctx)
		if lacksTap(err) {
			return nil // there is nothing to take away
		}
	}
	if err != nil {
		return err
	}
	return d.pass(ctx, sw, goal, commandTimeout)
}
