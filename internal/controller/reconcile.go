package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/p4src"
)

// step is one part of a pass.
type step func() error

// runSteps goes on past a step that fails, unless the switch is lost.
func runSteps(steps ...step) (failures error) {
	for _, step := range steps {
		if failures = errors.Join(failures, step()); lost(failures) {
			break
		}
	}
	return failures
}

// pass brings the switch and its streams to what the config says, and relays
// the counters. Unless it is thorough, it trusts tables that it has no cause to change.
func (s *session) pass(ctx context.Context, timeout time.Duration, thorough bool) error {
	v, err := s.look(ctx)
	if err != nil {
		return err
	}
	s.relay(ctx, timeout, v)
	s.noteRestart(v)
	c, before := s.config, s.changes
	return runSteps(
		func() error {
			if !thorough {
				return nil
			}
			return runSteps(s.table(ctx, p4src.Forward, forwardEntries(c)), s.table(ctx, p4src.TapPorts, tapEntries(c)),
				func() error { return s.syncRateCap(ctx, c.Telemetry.MaxRate) })
		},
		func() error { return s.tendStreams(ctx, v) },
		func() error {
			serving := s.serving(v)
			if !thorough && s.changes == before && serving == s.served {
				return nil
			}
			s.noteServing(serving)
			return s.syncTap(ctx, v, c.Telemetry.ByNumber(), laneEntries(c, func(lane uint64) uint64 { return serving[lane] }), c.Watch)
		},
		func() error { return s.closeOrphans(ctx, v) },
	)
}

func (s *session) table(ctx context.Context, name string, want []p4rt.Entry) step {
	return func() error { return s.syncTable(ctx, name, want) }
}

// relay talks to all collectors at once, so that one that is slow delays no other.
func (s *session) relay(ctx context.Context, timeout time.Duration, v *view) {
	wanted := map[*link]bool{}
	for _, lane := range s.config.Telemetry.ByNumber() {
		wanted[s.link(lane.Collector)] = true
	}
	if s.opts.DryRun {
		v = nil
	}
	var calls sync.WaitGroup
	for address, l := range s.links {
		// One that has left the config stays until its streams are closed.
		if !wanted[l] && (len(l.streams) == 0 || time.Since(l.answered) > time.Minute) {
			l.close()
			delete(s.links, address)
			continue
		}
		calls.Go(func() { l.relay(ctx, timeout, s.config.Name, v) })
	}
	calls.Wait()
}

// serving says which lane takes the flows of each: itself, or the standby.
func (s *session) serving(v *view) (serving [config.MaxSpread]uint64) {
	t := &s.config.Telemetry
	sound := func(number uint64, lane config.Lane) bool {
		l := s.link(lane.Collector)
		return !l.down() && l.live(v.streams[number].epoch()) != nil
	}
	for i, lane := range t.Lanes {
		if serving[i] = uint64(i); t.Standby != nil && !sound(uint64(i), lane) && sound(config.StandbyLane, *t.Standby) {
			serving[i] = config.StandbyLane
		}
	}
	return serving
}

func (s *session) noteServing(serving [config.MaxSpread]uint64) {
	for i, lane := range s.config.Telemetry.Lanes {
		if was, is := s.served[i] == config.StandbyLane, serving[i] == config.StandbyLane; is && !was {
			s.opts.Log.Warn("the standby takes a collector's flows", "switch", s.config.Name, "collector", lane.Collector.Name)
		} else if was && !is {
			s.opts.Log.Info("a collector takes its flows back", "switch", s.config.Name, "collector", lane.Collector.Name)
		}
	}
	s.served = serving
}

// syncTap makes all that depends on the streams agree with them, and takes away
// the streams of lanes that are no longer wanted.
func (s *session) syncTap(ctx context.Context, v *view, lanes map[uint64]config.Lane, laneEntries []p4rt.Entry, rules []config.Rule) error {
	installed, err := s.readTable(ctx, p4src.Lanes)
	if err != nil {
		return err
	}
	first := s.config.Telemetry.CloneSession
	oldFirst := first
	for _, e := range installed {
		oldFirst = uint32(e.Params["session"].Uint() - e.Params["lane"].Uint())
	}
	var create, remove []step
	kept, sessions := streamEntries{}, map[uint32]bool{}
	for number, entry := range v.streams {
		if lane, wanted := lanes[number]; wanted {
			kept[number], sessions[first+uint32(number)] = entry, true
			create = append(create, func() error { return s.syncSession(ctx, first+uint32(number), lane.Port, first == oldFirst) })
		}
	}
	for number := range v.streams {
		if id := oldFirst + uint32(number); !sessions[id] {
			remove = append(remove, func() error { return s.deleteSession(ctx, id) })
		}
	}
	guarded := kept
	if s.opts.WatchTelemetry {
		guarded = nil
	}
	return runSteps(slices.Concat(create, []step{
		s.table(ctx, p4src.Lanes, laneEntries),
		s.table(ctx, p4src.Watchlist, watchEntries(rules, guarded)),
		func() error {
			if len(kept) == len(v.streams) {
				return nil
			}
			host.Sleep(ctx, drainTime)
			err := s.syncTable(ctx, p4src.Streams, kept.list())
			if err == nil {
				v.streams = kept
			}
			return err
		},
		s.table(ctx, p4src.Replies, replyEntries(s.config, slices.Collect(maps.Values(kept))...)),
	}, remove)...)
}

// drainTime is how long a lane's last clones get to leave the switch.
const drainTime = 20 * time.Millisecond

// remove takes away all that ringtap installed but the program, and closes the streams.
func (s *session) remove(ctx context.Context, keepForwarding bool) error {
	v, err := s.look(ctx)
	if err != nil {
		return err
	}
	s.relay(ctx, patientTimeout, v)
	s.noteRestart(v)
	return runSteps(
		s.table(ctx, p4src.Watchlist, nil), // first, so that every packet that matches is still recorded
		func() error { return s.syncTap(ctx, v, nil, nil, nil) },
		func() error {
			if keepForwarding {
				return nil
			}
			return runSteps(s.table(ctx, p4src.Forward, nil), s.table(ctx, p4src.TapPorts, nil))
		},
		func() error { return s.syncRateCap(ctx, 0) },
		func() error { return s.closeOrphans(ctx, v) },
		func() (failures error) {
			failures = s.readCounters(ctx, v)
			s.relay(ctx, patientTimeout, v)
			for _, l := range s.links {
				failures = errors.Join(failures, l.err)
			}
			return failures
		},
	)
}
