package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"

	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// Report is what a switch and its collectors say of it.
type Report struct {
	// Counters is nil if the switch could not be read.
	Counters *api.SwitchCounters
	// Hits counts the packets that each rule of the config matched. It is nil for a rule that is not installed.
	Hits []*uint64
	// Streams holds the switch's streams at all its collectors, open and closed.
	Streams []*api.Stream
	// Read is when the counters were read, and Engine is the last collector's.
	Read   time.Time
	Engine string
}

// Inspect reads a switch and its collectors, and relays the counters so that
// the ledgers are current. It changes nothing, and needs no election. It
// returns what it could read even with an error.
func (d *Driver) Inspect(ctx context.Context) (*Report, error) {
	r := new(Report)
	err := d.once(ctx, false, func(s *session) error {
		if _, err := s.attach(ctx); errors.Is(err, p4rt.ErrNoPipeline) {
			return fmt.Errorf("%w: run `controller apply`", err)
		} else if err != nil {
			return err
		}
		v, err := s.look(ctx)
		if err != nil {
			return err
		}
		r.Counters, r.Read = v.totals, time.Now()
		s.relay(ctx, patientTimeout, v)
		r.Hits, err = s.readHits(ctx)
		return err
	})
	lanes := d.config.Telemetry.ByNumber()
	for _, number := range slices.Sorted(maps.Keys(lanes)) {
		status, failure := d.link(lanes[number].Collector).status(ctx, nil)
		r.Engine = status.GetDevice().GetEngine()
		streams := slices.DeleteFunc(status.GetStreams(), func(s *api.Stream) bool { return s.GetSource().GetSwitch() != d.config.Name })
		if r.Streams = append(r.Streams, streams...); failure != nil {
			err = errors.Join(err, switchFailure{d.config.Name, failure})
		}
	}
	return r, err
}

func (s *session) readHits(ctx context.Context) ([]*uint64, error) {
	entities, err := s.read(ctx, p4rt.TableEntity(&p4.TableEntry{
		TableId: s.schema.Table(p4src.Watchlist).GetPreamble().GetId(), CounterData: new(p4.CounterData),
	}))
	packets := map[string]uint64{}
	for _, entity := range entities {
		if e, err := s.schema.Decode(entity.GetTableEntry()); err == nil {
			packets[e.Key()+e.Action] = uint64(entity.GetTableEntry().GetCounterData().GetPacketCount())
		}
	}
	hits := make([]*uint64, len(s.config.Watch))
	for i, rule := range s.config.Watch {
		for _, e := range ruleEntries(rule, topPriority-int32(i)) {
			e, _ = s.schema.Normalize(e) // one that does not fit is not installed
			if n, installed := packets[e.Key()+e.Action]; installed {
				if hits[i] == nil {
					hits[i] = new(uint64)
				}
				*hits[i] += n
				packets[e.Key()+e.Action] = 0 // both ends of a rule can make one entry
			}
		}
	}
	return hits, err
}
