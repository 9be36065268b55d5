package controller

import (
	"context"
	"time"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"

	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// view is a switch's streams and counters at one moment.
type view struct {
	streams streamEntries
	cells   [p4src.Cells]uint64
	totals  *api.SwitchCounters
}

// sent returns how many frames the switch has sent in a stream. That is unknown
// if the counter has been reset since the stream opened.
func (v *view) sent(source *api.Source) (sent uint64, known bool) {
	count := v.cells[source.GetCounterCell()%p4src.Cells]
	return count - source.GetCounterBase(), count >= source.GetCounterBase()
}

func (s *session) look(ctx context.Context) (*view, error) {
	entries, err := s.readTable(ctx, p4src.Streams)
	if err != nil {
		return nil, err
	}
	v := &view{streams: streamEntries{}}
	for _, e := range entries {
		v.streams[e.Match["lane"].Value.Uint()] = streamEntry{e}
	}
	return v, s.readCounters(ctx, v)
}

// readCounters reads against the flow of packets, so that no counter is below a later stage's.
func (s *session) readCounters(ctx context.Context, v *view) error {
	id := func(name string) uint32 { return s.schema.Counter(name).GetPreamble().GetId() }
	query := func(name string) *p4.Entity { return p4rt.CounterEntity(&p4.CounterEntry{CounterId: id(name)}) }
	entities, err := s.read(ctx, query(p4src.Sent), query(p4src.Cloned), query(p4src.Matched))
	v.totals = new(api.SwitchCounters)
	sent, cloned := id(p4src.Sent), id(p4src.Cloned)
	for _, entity := range entities {
		c := entity.GetCounterEntry()
		switch packets := uint64(c.GetData().GetPacketCount()); c.GetCounterId() {
		case sent:
			v.cells[uint64(c.GetIndex().GetIndex())%p4src.Cells] = packets
			v.totals.Sent += packets
		case cloned:
			v.totals.Cloned += packets
		default:
			v.totals.Matched += packets
		}
	}
	return err
}

// awaitStill reads a stream's counter until the frames that were inside the
// switch have left it. It reports whether the counter came to rest.
func (s *session) awaitStill(ctx context.Context, v *view, source *api.Source) (bool, error) {
	const interval, tries = 20 * time.Millisecond, 50
	var previous uint64
	for try := range tries {
		if err := s.readCounters(ctx, v); err != nil {
			return false, err
		}
		sent, known := v.sent(source)
		if try > 0 && sent == previous {
			return known, nil
		}
		previous = sent
		host.Sleep(ctx, interval)
	}
	return false, nil
}
