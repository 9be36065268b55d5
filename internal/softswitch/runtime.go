package softswitch

import (
	"slices"
	"time"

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
	same := equalMessages(given.GetTables(), own.GetTables()) &&
		equalMessages(given.GetActions(), own.GetActions()) &&
		equalMessages(given.GetCounters(), own.GetCounters())
	if !same {
		return status.Error(codes.InvalidArgument, "the soft switch runs only the v1model program that it was built with")
	}
	return nil
}

func equalMessages[M proto.Message](a, b []M) bool {
	return slices.EqualFunc(a, b, func(x, y M) bool { return proto.Equal(x, y) })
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
	clear(d.cells[:])
	clear(d.sent[:])
	d.matched = 0
	d.cloned = 0
}

func (d device) Apply(state *p4server.State) {
	// A watchlist entry that stays keeps its counter.
	hits := map[string]*uint64{}
	t := compile(state, func(key string) *uint64 {
		counter := d.hits[key]
		if counter == nil {
			counter = new(uint64)
		}
		hits[key] = counter
		return counter
	})
	limit := tokenBucket{rate: -1}
	meter := state.Meters[p4server.Cell{Name: p4src.RateCap}]
	if meter != nil {
		limit = tokenBucket{rate: float64(meter.GetCir()), burst: float64(meter.GetCburst())}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for _, port := range d.probePorts {
		if t.ports[port].out == dropPort {
			t.ports[port].tapOnly = true
		}
	}
	d.tables.Store(t)
	if d.clones.direct != nil {
		var tickets []probe.Ticket
		for _, to := range t.streams {
			tickets = append(tickets, to.ticket)
		}
		d.clones.direct.Streams(tickets)
	}
	d.hits = hits
	d.changed = time.Now()
	// A cap that has not changed keeps its tokens.
	if limit.rate != d.rateCap.rate || limit.burst != d.rateCap.burst {
		d.rateCap = limit
	}
}

func (d device) Counter(name string) []uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch name {
	case p4src.Matched:
		return []uint64{d.matched}
	case p4src.Cloned:
		return []uint64{d.cloned}
	case p4src.Sent:
		return slices.Clone(d.sent[:])
	}
	return nil
}

func (d device) Hits(key string) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if hits, ok := d.hits[key]; ok {
		return *hits
	}
	return 0
}
