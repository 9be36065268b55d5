package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/platform/names"
)

// pass observes the switch and its collectors, and carries out the plan's steps in turn.
// It goes on past a step that fails, unless the connection to the switch has broken.
func (d *Driver) pass(ctx context.Context, sw *switchWorker, goal plan.Goal, relayTimeout time.Duration) (failures error) {
	observed, err := d.observe(ctx, sw, relayTimeout)
	if err != nil {
		return err
	}
	wanted := plan.Wanted{Goal: goal, Switch: d.config, DryRun: d.opts.DryRun, WatchTelemetry: d.opts.WatchTelemetry}
	observed.Begin(wanted, time.Now())
	for {
		step, ok := plan.Next(observed, wanted)
		if !ok {
			return failures
		}
		result := d.carryOut(ctx, sw, step.Action, observed)
		observed.Record(step, result, time.Now())
		failures = errors.Join(failures, result.Err)
		if isConnError(result.Err) {
			return failures
		}
	}
}

// observe reads the switch, relays its counters, and so learns the collectors' streams.
func (d *Driver) observe(ctx context.Context, sw *switchWorker, relayTimeout time.Duration) (*plan.Observed, error) {
	state, err := sw.readState(ctx)
	if err != nil {
		return nil, err
	}
	d.relay(ctx, relayTimeout, state)
	observed := &plan.Observed{Switch: *state, Schema: sw.schema, Collectors: map[string]*plan.Collector{}, Memory: &d.memory}
	for address, c := range d.collectors {
		observed.Collectors[address] = &c.state
	}
	return observed, nil
}

// relay calls all collectors at once, and waits for them.
func (d *Driver) relay(ctx context.Context, timeout time.Duration, state *plan.Switch) {
	d.updateCollectors()
	if d.opts.DryRun {
		state = nil
	}
	var calls sync.WaitGroup
	for _, c := range d.collectors {
		calls.Go(func() { c.relay(ctx, timeout, d.config.Name, state) })
	}
	calls.Wait()
}

// updateCollectors gives each lane's collector a worker. One that has left the config keeps its worker until its streams are closed.
func (d *Driver) updateCollectors() {
	wanted := map[*collectorWorker]bool{}
	for _, lane := range d.config.Telemetry.InOrder() {
		wanted[d.collector(lane.Collector)] = true
	}
	for address, c := range d.collectors {
		if !wanted[c] && c.state.MayForget(time.Now()) {
			c.disconnect()
			delete(d.collectors, address)
		}
	}
}

// carryOut gives an action to the worker that it is for, and waits for the result.
func (d *Driver) carryOut(ctx context.Context, sw *switchWorker, action plan.Action, observed *plan.Observed) plan.Result {
	switch action := action.(type) {
	case plan.OpenStream:
		return d.openStream(ctx, action)
	case plan.CloseStream:
		return plan.Result{Err: d.closeStream(ctx, action)}
	case plan.RelayCounters:
		return plan.Result{Err: d.relayAgain(ctx, sw, observed.Switch)}
	case plan.ChangeServing:
		d.logServing(action)
		return plan.Result{}
	case plan.Fail:
		return plan.Result{Err: action.Err}
	}
	return sw.carryOut(ctx, action)
}

func (d *Driver) openStream(ctx context.Context, action plan.OpenStream) (result plan.Result) {
	c := d.collectors[action.Collector]
	if !d.opts.DryRun {
		result = c.openStream(ctx, action, d.opts.ClockZero)
		if result.Err != nil {
			return result
		}
		d.updateHealth(func(h *Health) { h.StreamsOpened++ })
	}
	d.changed(fmt.Sprintf("open a stream to collector %s (%s)", c.config.Name, action.Reason))
	return result
}

func (d *Driver) closeStream(ctx context.Context, action plan.CloseStream) error {
	c := d.collectors[action.Collector]
	if !d.opts.DryRun {
		if err := c.closeStream(ctx, action); err != nil {
			return err
		}
	}
	d.changed(fmt.Sprintf("close stream %s at collector %s", names.Epoch(action.Stream.GetTarget().GetEpoch()), c.config.Name))
	return nil
}

// relayAgain relays fresh counters, or those of state if they cannot be read. It returns the errors of the switch and all collectors.
func (d *Driver) relayAgain(ctx context.Context, sw *switchWorker, state plan.Switch) error {
	counters, err := sw.readCounters(ctx)
	if err == nil {
		state.Counters = counters
	}
	d.relay(ctx, commandTimeout, &state)
	for _, address := range slices.Sorted(maps.Keys(d.collectors)) {
		err = errors.Join(err, d.collectors[address].state.Err)
	}
	return err
}

func (d *Driver) logServing(change plan.ChangeServing) {
	for i, lane := range d.config.Telemetry.Lanes {
		wasStandby := change.From[i] == config.StandbyLane
		isStandby := change.To[i] == config.StandbyLane
		switch {
		case isStandby && !wasStandby:
			d.opts.Log.Warn("the standby takes a collector's flows", "switch", d.config.Name, "collector", lane.Collector.Name)
		case wasStandby && !isStandby:
			d.opts.Log.Info("a collector takes its flows back", "switch", d.config.Name, "collector", lane.Collector.Name)
		}
	}
}
