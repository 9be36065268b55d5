// Package controller keeps switches as a config says, over P4Runtime, and joins
// each to its collectors. It holds no state of its own that matters: all of it
// can be read back from the switch and the collectors.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/rpc"
)

// DefaultElection leaves room for a standby controller below it.
const DefaultElection = 10

const (
	passInterval     = 250 * time.Millisecond
	thoroughInterval = 5 * time.Second

	// A running driver asks again soon, so it need not wait long for a collector.
	briskTimeout, patientTimeout = 700 * time.Millisecond, 5 * time.Second
)

// Options configures the drivers of all switches.
type Options struct {
	// Election is the P4Runtime election id. Zero means DefaultElection.
	Election uint64
	// ReplacePipeline allows a program that is not the wanted one to be replaced.
	ReplacePipeline bool
	// DryRun reports changes and makes none.
	DryRun bool
	// Insecure allows every link to go without TLS.
	Insecure bool
	// Changed, if set, is told of each change. It is called from each switch's goroutine.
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

	links     map[string]*link // by address
	uncounted map[uint32]bool  // by epoch
	watchdogs [config.StandbyLane + 1]watchdog
	served    [config.MaxSpread]uint64
	nextCell  uint64
	changes   int
}

// NewDriver returns a driver. It connects to nothing yet.
func NewDriver(cfg *config.Switch, opts Options) *Driver {
	opts.Election, opts.Log = cmp.Or(opts.Election, DefaultElection), cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	return &Driver{opts: opts, config: cfg, links: map[string]*link{}, uncounted: map[uint32]bool{}, health: Health{Err: errNotReached}}
}

// Close closes the connections to collectors. The switch goes on sending to them.
func (d *Driver) Close() {
	for _, l := range d.links {
		l.close()
	}
}

func (d *Driver) link(c config.Collector) *link {
	c.Security = d.opts.secure(c.Security)
	l := d.links[c.Address]
	if l == nil {
		l = new(link)
		d.links[c.Address] = l
	}
	if l.collector != c {
		l.close()
		l.collector = c
	}
	return l
}

func (d *Driver) changed(change string) {
	d.changes++
	d.note(func(h *Health) { h.Changes++ })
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

// once runs job in a session of its own.
func (d *Driver) once(ctx context.Context, write bool, job func(*session) error) error {
	s, err := d.connect(ctx, write && !d.opts.DryRun)
	if err == nil {
		defer s.close()
		if write {
			err = s.checkPrimary()
		}
	}
	if err == nil {
		err = job(s)
	}
	if err != nil {
		return switchFailure{d.config.Name, err}
	}
	return nil
}

// Apply makes the switch as its config says, once. It does all that it can, and returns every failure.
func (d *Driver) Apply(ctx context.Context) error {
	return d.once(ctx, true, func(s *session) error {
		if err := s.settlePipeline(ctx); err != nil {
			return err
		}
		return s.pass(ctx, patientTimeout, true)
	})
}

// Remove takes away what ringtap installed, and closes the streams with their final counts.
func (d *Driver) Remove(ctx context.Context) error { return d.removeOnce(ctx, false) }

// Withdraw is Remove, but leaves the switch forwarding as it does.
func (d *Driver) Withdraw(ctx context.Context) error { return d.removeOnce(ctx, true) }

func (d *Driver) removeOnce(ctx context.Context, keepForwarding bool) error {
	return d.once(ctx, true, func(s *session) error {
		if _, err := s.attach(ctx); errors.Is(err, p4rt.ErrNoPipeline) || errors.Is(err, errNoTap) {
			return nil
		} else if err != nil {
			return err
		}
		return s.remove(ctx, keepForwarding)
	})
}
