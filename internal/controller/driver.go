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
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/host"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/rpc"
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

// Driver drives one switch. Only Reconfigure and Err may be called while another method runs.
type Driver struct {
	opts   Options
	config *Switch
	next   atomic.Pointer[Switch]
	err    atomic.Pointer[error]

	links     map[string]*link // by address
	uncounted map[uint32]bool  // by epoch
	watchdogs [standbyLane + 1]watchdog
	served    [MaxSpread]uint64
	nextCell  uint64
	changes   int
}

// NewDriver returns a driver. It connects to nothing yet.
func NewDriver(config *Switch, opts Options) *Driver {
	opts.Election, opts.Log = cmp.Or(opts.Election, DefaultElection), cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	return &Driver{opts: opts, config: config, links: map[string]*link{}, uncounted: map[uint32]bool{}}
}

// Close closes the connections to collectors. The switch goes on sending to them.
func (d *Driver) Close() {
	for _, l := range d.links {
		l.close()
	}
}

func (d *Driver) link(c Collector) *link {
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
func (d *Driver) Remove(ctx context.Context) error {
	return d.once(ctx, true, func(s *session) error {
		if _, err := s.attach(ctx); errors.Is(err, p4rt.ErrNoPipeline) || errors.Is(err, errNoTap) {
			return nil
		} else if err != nil {
			return err
		}
		return s.remove(ctx)
	})
}

// Reconfigure gives a running driver a new config for the same switch.
func (d *Driver) Reconfigure(config *Switch) { d.next.Store(config) }

// Err returns what a running driver's last pass failed with. It is nil for one that stands by.
func (d *Driver) Err() error {
	if err := d.err.Load(); err != nil {
		return *err
	}
	return errors.New("it has not been reached yet")
}

// Run keeps the switch as its config says until ctx ends. Records keep flowing afterwards.
func (d *Driver) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if next := d.next.Swap(nil); next != nil {
			d.config = next
		}
		// A pass that has begun is finished, and the session ended in good order.
		lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
		s, err := d.connect(lasting, true)
		if err == nil {
			err = s.serve(lasting, ctx)
			s.close()
		}
		stop()
		cancel()
		if err != nil && ctx.Err() == nil {
			d.report(err)
			host.Sleep(ctx, passInterval)
		}
	}
}

// serve makes passes until the session is lost, the config names another device, or until ends.
func (s *session) serve(ctx, until context.Context) error {
	var thoroughAt time.Time
	for settled, standing := false, false; until.Err() == nil; host.Sleep(until, passInterval) {
		if next := s.next.Swap(nil); next != nil {
			old := s.config
			s.config, thoroughAt, settled = next, time.Time{}, false
			if next.Address != old.Address || next.Security != old.Security || next.Device != old.Device || next.Role != old.Role {
				return nil
			}
		}
		err := s.checkPrimary()
		if standby := errors.Is(err, errNotPrimary); standby != standing && !lost(err) {
			standing, settled, thoroughAt = standby, false, time.Time{}
			s.opts.Log.Info(map[bool]string{true: "standing by for a controller with a higher election id", false: "taking over"}[standby], "switch", s.config.Name)
		}
		if standing && !lost(err) {
			s.report(nil)
			continue
		}
		if err == nil && !settled {
			err = s.settlePipeline(ctx)
			settled = err == nil
		}
		if err == nil {
			thorough := time.Since(thoroughAt) > thoroughInterval || s.Err() != nil
			if err = s.pass(ctx, briskTimeout, thorough); thorough {
				thoroughAt = time.Now()
			}
		}
		if lost(err) {
			return err
		}
		s.report(err)
	}
	return nil
}

// report logs a failure when it starts, changes or ends.
func (d *Driver) report(err error) {
	previous := d.err.Swap(&err)
	failed := previous != nil && *previous != nil
	if err != nil && (!failed || (*previous).Error() != err.Error()) {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			d.opts.Log.Error(line, "switch", d.config.Name)
		}
	} else if err == nil && failed {
		d.opts.Log.Info("all is well again", "switch", d.config.Name)
	}
}
