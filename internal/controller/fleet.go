package controller

import (
	"context"
	"fmt"
	"sync"

	"github.com/ringtap/ringtap/internal/rpc"
)

// Check reports what would keep a driver from ever connecting or loading its
// program, such as a missing certificate. It opens no connection.
func (c *Config) Check(opts Options) error {
	dial := func(address string, security rpc.Security) error {
		conn, err := rpc.Dial(address, opts.secure(security))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	for _, s := range c.Switches {
		if err := dial(s.Address, s.Security); err != nil {
			return switchFailure{s.Name, err}
		}
		for _, lane := range s.Telemetry.lanes() {
			if err := dial(lane.Collector.Address, lane.Collector.Security); err != nil {
				return fmt.Errorf("collector %s: %w", lane.Collector.Name, err)
			}
		}
		if s.Pipeline != "" {
			if _, err := s.pipeline(); err != nil {
				return switchFailure{s.Name, err}
			}
		}
	}
	return nil
}

// Fleet runs a driver for each switch, each on its own, so that a switch that
// is down or slow delays no other. It is safe for concurrent use.
type Fleet struct {
	opts    Options
	mu      sync.Mutex
	members map[string]*member // by the switch's name
	running sync.WaitGroup
}

type member struct {
	driver *Driver
	stop   func()
}

// NewFleet returns a fleet of no switches.
func NewFleet(opts Options) *Fleet { return &Fleet{opts: opts, members: map[string]*member{}} }

// Configure makes the fleet follow a config. A switch that has left it is no
// longer driven, and keeps what it has.
func (f *Fleet) Configure(config *Config) {
	f.mu.Lock()
	defer f.mu.Unlock()
	previous := f.members
	f.members = map[string]*member{}
	for _, s := range config.Switches {
		if m := previous[s.Name]; m != nil {
			m.driver.Reconfigure(s)
			f.members[s.Name] = m
			delete(previous, s.Name)
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		m := &member{driver: NewDriver(s, f.opts), stop: stop}
		f.members[s.Name] = m
		f.running.Go(func() {
			defer m.driver.Close()
			m.driver.Run(ctx)
		})
	}
	for _, m := range previous {
		m.stop()
	}
}

// Stop stops all drivers, and waits for them.
func (f *Fleet) Stop() {
	f.Configure(new(Config))
	f.running.Wait()
}
