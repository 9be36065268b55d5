package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/target"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/p4src"
)

// This file makes a switch's tables, clone sessions and meter hold what is wanted, with the fewest writes.

func (s *session) read(ctx context.Context, queries ...*p4.Entity) ([]*p4.Entity, error) {
	if s.empty {
		return nil, nil
	}
	entities, err := s.client.Read(ctx, queries...)
	return entities, s.explain(err)
}

func (s *session) write(ctx context.Context, updates ...p4rt.Update) (err error) {
	if len(updates) > 0 && !s.opts.DryRun {
		updates, err = s.client.Write(ctx, updates...)
	}
	for _, u := range updates {
		s.changed(u.String())
	}
	return s.explain(err)
}

// readTable returns a table's entries by key.
func (s *session) readTable(ctx context.Context, name string) (map[string]p4rt.Entry, error) {
	entities, err := s.read(ctx, p4rt.TableEntity(&p4.TableEntry{TableId: s.schema.Table(name).GetPreamble().GetId()}))
	entries := map[string]p4rt.Entry{}
	for _, entity := range entities {
		e, err := s.schema.Decode(entity.GetTableEntry())
		if err != nil {
			return nil, fmt.Errorf("an entry of %s does not fit the switch's own P4Info: %s", name, status.Convert(err).Message())
		}
		entries[e.Key()] = e
	}
	return entries, err
}

// syncTable makes a table hold want and nothing else.
//
// New entries go in from the highest priority down, and then old ones go out
// from the lowest up. So at every moment a packet is treated as the old list
// says or as the new one does, and one that both watch is never missed.
func (s *session) syncTable(ctx context.Context, name string, want []p4rt.Entry) error {
	if s.schema.Table(name) == nil {
		if len(want) == 0 {
			return nil
		}
		return fmt.Errorf("the switch's program has no table %s: take that part out of the config", name)
	}
	stale, err := s.readTable(ctx, name)
	if err != nil {
		return err
	}
	have := maps.Clone(stale)
	var fresh []p4rt.Entry
	for _, e := range want {
		if e, err = s.schema.Normalize(e); err != nil {
			return err
		}
		if delete(stale, e.Key()); !have[e.Key()].SameAction(e) && !slices.ContainsFunc(fresh, func(o p4rt.Entry) bool { return o.Priority == e.Priority && o.Key() == e.Key() }) {
			fresh = append(fresh, e)
		}
	}
	err = s.writeByPriority(ctx, fresh, -1, func(e p4rt.Entry) p4.Update_Type { return upsert(have[e.Key()].Table != "") })
	if err != nil {
		return err
	}
	return s.writeByPriority(ctx, slices.Collect(maps.Values(stale)), +1, func(p4rt.Entry) p4.Update_Type { return p4.Update_DELETE })
}

func upsert(exists bool) p4.Update_Type {
	if exists {
		return p4.Update_MODIFY
	}
	return p4.Update_INSERT
}

// writeByPriority sends a batch for each priority, since a switch may reorder one.
func (s *session) writeByPriority(ctx context.Context, entries []p4rt.Entry, direction int, kind func(p4rt.Entry) p4.Update_Type) error {
	slices.SortFunc(entries, func(a, b p4rt.Entry) int {
		return cmp.Or(direction*cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Key(), b.Key()))
	})
	var batch []p4rt.Update
	var failures error
	for i, e := range entries {
		u, err := s.tableUpdate(kind(e), e)
		if err != nil {
			return err
		}
		if batch = append(batch, u); i+1 < len(entries) && entries[i+1].Priority == e.Priority {
			continue
		}
		if failures, batch = errors.Join(failures, s.write(ctx, batch...)), nil; lost(failures) {
			break
		}
	}
	return failures
}

func (s *session) tableUpdate(kind p4.Update_Type, e p4rt.Entry) (p4rt.Update, error) {
	message, err := s.schema.Encode(e)
	return p4rt.Update{Type: kind, Entity: p4rt.TableEntity(message), What: s.schema.Describe(e)}, err
}

// lost reports whether err has ended the session.
func lost(err error) bool {
	_, ok := errors.AsType[switchError](err)
	return ok
}

// readSession asks for all sessions, since servers differ in how they say that one is absent.
func (s *session) readSession(ctx context.Context, id uint32) (*p4.CloneSessionEntry, error) {
	entities, err := s.read(ctx, p4rt.SessionEntity(new(p4.CloneSessionEntry)))
	for _, e := range entities {
		if session := e.GetPacketReplicationEngineEntry().GetCloneSessionEntry(); session.GetSessionId() == id {
			return session, nil
		}
	}
	return nil, err
}

func (s *session) sessionIsRight(have *p4.CloneSessionEntry, port uint16) bool {
	replicas := have.GetReplicas()
	return len(replicas) == 1 && p4rt.ReplicaPort(replicas[0]) == uint64(port) && have.GetPacketLengthBytes() == target.Named(s.config.Target).CloneLength
}

// syncSession points a clone session at a port. Unless the session is known to
// be ringtap's, one that leads elsewhere is left alone.
func (s *session) syncSession(ctx context.Context, id uint32, port uint16, ours bool) error {
	have, err := s.readSession(ctx, id)
	if err != nil || s.sessionIsRight(have, port) {
		return err
	}
	if have != nil && !ours {
		return fmt.Errorf("clone session %d is in use for something else: set telemetry's clone_session to the first of %d free ones", id, config.StandbyLane+1)
	}
	want := &p4.CloneSessionEntry{SessionId: id, Replicas: []*p4.Replica{p4rt.NewReplica(uint32(port))}, PacketLengthBytes: target.Named(s.config.Target).CloneLength}
	return s.write(ctx, p4rt.Update{Type: upsert(have != nil), Entity: p4rt.SessionEntity(want), What: fmt.Sprintf("clone session %d -> port %d", id, port)})
}

func (s *session) deleteSession(ctx context.Context, id uint32) error {
	have, err := s.readSession(ctx, id)
	if have == nil {
		return err
	}
	return s.write(ctx, p4rt.Update{Type: p4.Update_DELETE, Entity: p4rt.SessionEntity(have), What: fmt.Sprint("clone session ", id)})
}

// syncRateCap sets the meter. A rate of 0 lifts the cap.
func (s *session) syncRateCap(ctx context.Context, rate float64) error {
	meter := &p4.MeterEntry{MeterId: s.schema.Meter(p4src.RateCap).GetPreamble().GetId(), Index: new(p4.Index)}
	entities, err := s.read(ctx, p4rt.MeterEntity(meter))
	have := 0.0
	if len(entities) > 0 {
		// A meter with no config may read back as the highest rate there is.
		if have = float64(entities[0].GetMeterEntry().GetConfig().GetCir()); have < 0 || have > units.MaxRate {
			have = 0
		}
	}
	const rounding = 0.005 // a chip keeps a rate in few bits
	if err != nil || (have == 0) == (rate == 0) && math.Abs(have-rate) <= rate*rounding+1 {
		return err
	}
	what := "rate cap -> none"
	if rate > 0 {
		burst := max(int64(rate/100), 64)
		meter.Config = &p4.MeterConfig{Cir: int64(rate), Cburst: burst, Pir: int64(rate), Pburst: burst}
		what = "rate cap -> " + units.Rate(rate)
	}
	return s.write(ctx, p4rt.Update{Type: p4.Update_MODIFY, Entity: p4rt.MeterEntity(meter), What: what})
}
