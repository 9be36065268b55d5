package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/platform/host"
)

// Reconfigure gives a running driver a new config for the same switch.
func (d *Driver) Reconfigure(cfg *config.Switch) { d.next.Store(cfg) }

var errNotReached = errors.New("it has not been reached yet")

// Health is how a running driver stands.
type Health struct {
	// Err is what the last pass failed with. It is nil for a driver that stands by.
	Err                            error
	Connected, Primary, FailedOver bool
	// Collectors says of each, by name, whether it answers.
	Collectors             map[string]bool
	Changes, StreamsOpened uint64
}

// Health returns how the driver stands.
func (d *Driver) Health() Health {
	d.healthMu.Lock()
	defer d.healthMu.Unlock()
	return d.health
}

func (d *Driver) note(change func(*Health)) {
	d.healthMu.Lock()
	defer d.healthMu.Unlock()
	change(&d.health)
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
			d.report(err, false, false)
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
			s.Close()
			clear(s.links) // the primary will close the streams that they remember
			s.report(nil, true, false)
			continue
		}
		if err == nil && !settled {
			err = s.settlePipeline(ctx)
			settled = err == nil
		}
		if err == nil {
			thorough := time.Since(thoroughAt) > thoroughInterval || s.Health().Err != nil
			if err = s.pass(ctx, briskTimeout, thorough); thorough {
				thoroughAt = time.Now()
			}
		}
		if lost(err) {
			return err
		}
		s.report(err, true, true)
	}
	return nil
}

// report logs a failure when it starts, changes or ends.
func (d *Driver) report(err error, connected, primary bool) {
	previous, collectors := d.Health().Err, map[string]bool{}
	for _, l := range d.links {
		collectors[l.collector.Name] = l.err == nil
	}
	d.note(func(h *Health) {
		h.Err, h.Connected, h.Primary, h.Collectors, h.FailedOver = err, connected, primary, collectors, primary && slices.Contains(d.served[:], config.StandbyLane)
	})
	failed := previous != nil && !errors.Is(previous, errNotReached)
	if err != nil && (!failed || previous.Error() != err.Error()) {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			d.opts.Log.Error(line, "switch", d.config.Name)
		}
	} else if err == nil && failed {
		d.opts.Log.Info("all is well again", "switch", d.config.Name)
	}
}
