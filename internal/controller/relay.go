package controller

import (
	"context"
	"maps"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
)

// collector returns the worker for a collector. It makes one if there is none, or if the collector's config has changed.
func (d *Driver) collector(cfg config.Collector) *collectorWorker {
	cfg.Security = d.opts.secure(cfg.Security)
	old := d.collectors[cfg.Address]
	if old != nil && old.config == cfg {
		return old
	}
	c := &collectorWorker{config: cfg, state: new(plan.Collector)}
	if old != nil {
		old.close()
		c.state = old.state
	}
	d.collectors[cfg.Address] = c
	return c
}

// updateCollectors gives a worker to each lane's collector, and to each that still has streams of the switch.
func (d *Driver) updateCollectors(observed *plan.Observed, wanted plan.Wanted) {
	needed := map[string]bool{}
	for _, lane := range d.config.Telemetry.InOrder() {
		d.collector(lane.Collector)
		needed[lane.Collector.Address] = true
	}
	observed.Collectors = d.collectorStates()
	for address, former := range plan.FormerCollectors(observed, wanted, time.Now()) {
		if d.collectors[address] == nil {
			d.collector(former)
		}
		needed[address] = true
	}
	maps.DeleteFunc(d.collectors, func(address string, c *collectorWorker) bool {
		if !needed[address] {
			c.close()
		}
		return !needed[address]
	})
	observed.Collectors = d.collectorStates()
}

func (d *Driver) collectorStates() map[string]*plan.Collector {
	states := map[string]*plan.Collector{}
	for address, c := range d.collectors {
		states[address] = c.state
	}
	return states
}

// startRelay gives a collector the switch's counts, and asks for its streams.
func (d *Driver) startRelay(c *collectorWorker, timeout time.Duration, observed *plan.Observed, wanted plan.Wanted) *call {
	relay := plan.NewRelay(observed, wanted, c.config.Address)
	return d.calls.start(c, relaying, func() func() {
		answer, err := c.syncSwitch(timeout, relay.Request)
		now := time.Now()
		return func() { c.state.Learn(relay, answer, err, now) }
	})
}

// relayBriefly is the relay of a running driver. It waits in full only for the first answer of a lane's collector.
// Any other that is slow answers in a later pass.
func (d *Driver) relayBriefly(ctx context.Context, observed *plan.Observed, wanted plan.Wanted) {
	limits := map[*call]time.Duration{}
	for address, c := range d.collectors {
		if d.calls.relayTo(c) != nil {
			continue
		}
		limit := briefWait
		if !c.state.Heard() && wanted.Uses(address) {
			limit = runTimeout + briefWait
		}
		limits[d.startRelay(c, runTimeout, observed, wanted)] = limit
	}
	for relay, limit := range limits {
		d.calls.await(ctx, relay, limit)
	}
}

// relayInFull is the relay of a command that runs once. The counts depend on what the collectors list, so it asks twice.
// A command waits only once for a collector that does not answer, and only briefly for one that is busy with a stream.
func (d *Driver) relayInFull(ctx context.Context, observed *plan.Observed, wanted plan.Wanted) {
	for range 2 {
		for _, c := range d.collectors {
			if c.state.Err == nil && d.calls.relayTo(c) == nil {
				d.startRelay(c, commandTimeout, observed, wanted)
			}
		}
		for _, c := range d.collectors {
			limit := 2 * commandTimeout
			if d.calls.busy(c) {
				limit = briefWait
			}
			relay := d.calls.relayTo(c)
			if relay != nil {
				d.calls.await(ctx, relay, limit)
			}
		}
	}
}
