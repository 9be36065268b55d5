package controller

import (
	"context"
	"fmt"
	"time"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// A stream's final count is read this often, and this many times at most.
const (
	finalCountInterval = 20 * time.Millisecond
	finalCountTries    = 50
)

func (s *switchWorker) read(ctx context.Context, queries ...*p4.Entity) ([]*p4.Entity, error) {
	if s.empty {
		return nil, nil
	}
	entities, err := s.client.Read(ctx, queries...)
	return entities, s.explain(err)
}

// readTable returns a table's entries by key.
func (s *switchWorker) readTable(ctx context.Context, name string) (map[string]p4rt.Entry, error) {
	entities, err := s.read(ctx, p4rt.TableEntity(&p4.TableEntry{TableId: s.schema.Table(name).GetPreamble().GetId()}))
	if err != nil {
		return nil, err
	}
	entries := map[string]p4rt.Entry{}
	for _, entity := range entities {
		e, err := s.schema.Decode(entity.GetTableEntry())
		if err != nil {
			return nil, fmt.Errorf("an entry of %s does not fit the switch's own P4Info: %s", name, status.Convert(err).Message())
		}
		entries[e.Key()] = e
	}
	return entries, nil
}

// readCloneSession returns a clone session, or nil. It asks for all, since servers differ in how they say that one is absent.
func (s *switchWorker) readCloneSession(ctx context.Context, id uint32) (*p4.CloneSessionEntry, error) {
	entities, err := s.read(ctx, p4rt.SessionEntity(new(p4.CloneSessionEntry)))
	for _, e := range entities {
		session := e.GetPacketReplicationEngineEntry().GetCloneSessionEntry()
		if session.GetSessionId() == id {
			return session, nil
		}
	}
	return nil, err
}

// readState reads the streams, and then the counters.
func (s *switchWorker) readState(ctx context.Context) (*plan.Switch, error) {
	entries, err := s.readTable(ctx, p4src.Streams)
	if err != nil {
		return nil, err
	}
	state := &plan.Switch{Streams: plan.StreamEntries{}}
	for _, e := range entries {
		stream := plan.StreamEntry{Entry: e}
		state.Streams[stream.Lane()] = stream
	}
	state.Counters, err = s.readCounters(ctx)
	return state, err
}

// readCounters reads the last stage's counter first, so that under traffic no stage shows fewer packets than a later one.
func (s *switchWorker) readCounters(ctx context.Context) (plan.Counters, error) {
	sent := s.schema.Counter(p4src.Sent).GetPreamble().GetId()
	cloned := s.schema.Counter(p4src.Cloned).GetPreamble().GetId()
	matched := s.schema.Counter(p4src.Matched).GetPreamble().GetId()
	query := func(id uint32) *p4.Entity { return p4rt.CounterEntity(&p4.CounterEntry{CounterId: id}) }
	entities, err := s.read(ctx, query(sent), query(cloned), query(matched))
	counters := plan.Counters{Totals: new(api.SwitchCounters)}
	for _, entity := range entities {
		cell := entity.GetCounterEntry()
		packets := uint64(cell.GetData().GetPacketCount())
		switch cell.GetCounterId() {
		case sent:
			counters.Cells[uint64(cell.GetIndex().GetIndex())%p4src.Cells] = packets
			counters.Totals.Sent += packets
		case cloned:
			counters.Totals.Cloned += packets
		default:
			counters.Totals.Matched += packets
		}
	}
	return counters, err
}

// readFinalCount reads a stream's counter until the frames that were inside the switch have left it.
// It returns nil if the counter does not stop, or has been reset.
func (s *switchWorker) readFinalCount(ctx context.Context, source *api.Source) (*uint64, error) {
	var previous uint64
	for try := range finalCountTries {
		counters, err := s.readCounters(ctx)
		if err != nil {
			return nil, err
		}
		sent, known := counters.Sent(source)
		if try > 0 && sent == previous {
			if !known {
				return nil, nil
			}
			return &sent, nil
		}
		previous = sent
		host.Sleep(ctx, finalCountInterval)
	}
	return nil, nil
}

// readHits returns the packets that each rule of the config has matched, or nil for a rule that is not installed.
func (s *switchWorker) readHits(ctx context.Context) ([]*uint64, error) {
	entities, err := s.read(ctx, p4rt.TableEntity(&p4.TableEntry{
		TableId:     s.schema.Table(p4src.Watchlist).GetPreamble().GetId(),
		CounterData: new(p4.CounterData),
	}))
	packets := map[string]uint64{}
	for _, entity := range entities {
		e, err := s.schema.Decode(entity.GetTableEntry())
		if err == nil {
			packets[e.Key()+e.Action] = uint64(entity.GetTableEntry().GetCounterData().GetPacketCount())
		}
	}
	hits := make([]*uint64, len(s.config.Watch))
	for i, rule := range s.config.Watch {
		for _, e := range plan.RuleEntries(rule, i) {
			e, _ = s.schema.Normalize(e) // one that does not fit is not installed
			key := e.Key() + e.Action
			n, installed := packets[key]
			if !installed {
				continue
			}
			if hits[i] == nil {
				hits[i] = new(uint64)
			}
			*hits[i] += n
			packets[key] = 0 // a rule can expand to the same entry twice, which must count once
		}
	}
	return hits, err
}
