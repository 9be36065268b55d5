package softswitch

import (
	"slices"
	"time"

	p4config "github.com/p4lang/p4runtime/go/p4/config/v1"
	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/engine/probe"
	p4server "github.com/ringtap/ringtap/internal/p4rt/server"
	"github.com/ringtap/ringtap/p4src"
)

// Register puts the switch's P4Runtime service on a server.
func (s *Switch) Register(server *grpc.Server, deviceID uint64) {
	p4.RegisterP4RuntimeServer(server, p4server.New(deviceID, s.Device()))
	reflection.Register(server)
}

// Device returns the switch as a P4Runtime server drives it.
func (s *Switch) Device() p4server.Device { return device{s} }

type device struct{ *Switch }

func (device) Verify(config *p4.ForwardingPipelineConfig) error {
	own, _ := p4src.V1Model()
	given := config.GetP4Info()
	if !slices.EqualFunc(given.GetTables(), own.GetTables(), func(a, b *p4config.Table) bool { return proto.Equal(a, b) }) ||
		!slices.EqualFunc(given.GetActions(), own.GetActions(), func(a, b *p4config.Action) bool { return proto.Equal(a, b) }) ||
		!slices.EqualFunc(given.GetCounters(), own.GetCounters(), func(a, b *p4config.Counter) bool { return proto.Equal(a, b) }) {
		return status.Error(codes.InvalidArgument, "the soft switch runs only the v1model program that it was built with")
	}
	return nil
}

func (device) CheckSession(session *p4.CloneSessionEntry) error {
	switch {
	case session.GetSessionId() >= 1<<15:
		return status.Error(codes.InvalidArgument, "a clone session's id must be below 32768")
	case session.GetClassOfService() != 0 || session.GetPacketLengthBytes() != 0:
		return status.Error(codes.Unknown, "a clone session cannot have a class of service or a length")
	}
	return nil
}

func (d device) Reset() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cells, d.sent, d.matched, d.cloned = [p4src.Cells]cell{}, [p4src.Cells]uint64{}, 0, 0
}

func (d device) Apply(state *p4server.State) {
	hits := map[string]*uint64{}
	t := compile(state, func(key string) *uint64 {
		if hits[key] = d.hits[key]; hits[key] == nil {
			hits[key] = new(uint64)
		}
		return hits[key]
	})
	limit := bucket{rate: -1}
	if c := state.Meters[p4server.Cell{Name: p4src.RateCap}]; c != nil {
		limit = bucket{rate: float64(c.GetCir()), burst: float64(c.GetCburst())}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, port := range d.probePorts {
		t.ports[port].tapOnly = t.ports[port].tapOnly || t.ports[port].out == dropPort
	}
	d.tables.Store(t)
	if d.clones.direct != nil {
		var tickets []probe.Ticket
		for _, to := range t.streams {
			tickets = append(tickets, to.ticket)
		}
		d.clones.direct.Streams(tickets)
	}
	if d.hits, d.changed = hits, time.Now(); limit.rate != d.rateCap.rate || limit.burst != d.rateCap.burst {
		d.rateCap = limit
	}
}

func (d device) Counter(name string) []uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return map[string][]uint64{p4src.Matched: {d.matched}, p4src.Cloned: {d.cloned}, p4src.Sent: slices.Clone(d.sent[:])}[name]
}

func (d device) Hits(key string) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if hits := d.hits[key]; hits != nil {
		return *hits
	}
	return 0
}
