package engine

import (
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/ringtap/ringtap/internal/engine/probe"
	"github.com/ringtap/ringtap/internal/engine/rdma"
)

// Probes adds a second way into another engine's rings: a host probe connects through
// the RDMA connection manager, by iWARP or RoCE, with the ticket of an open stream.
type Probes struct {
	Engine
	listener *rdma.Listener
	log      *slog.Logger
	refused  atomic.Uint64

	// mu is held while a probe's ring is pinned or unpinned, so a status must not need it.
	mu      sync.Mutex
	streams map[probe.Ticket]*probeQP
}

type probeQP struct {
	QueuePair
	engine     *Probes
	ticket     probe.Ticket
	region     []byte
	connection atomic.Pointer[rdma.Accepted] // nil until a probe comes
}

// ListenForProbes wraps inner, and listens for probes at addr. If it fails, it closes inner.
func ListenForProbes(inner Engine, addr netip.AddrPort, log *slog.Logger) (*Probes, error) {
	p := &Probes{Engine: inner, log: log, streams: map[probe.Ticket]*probeQP{}}
	var err error
	p.listener, err = rdma.Listen(addr, p.admit)
	if err != nil {
		return nil, errors.Join(err, inner.Close())
	}
	return p, nil
}

// Open implements Engine.
func (p *Probes) Open(peer Peer, region Region) (QueuePair, error) {
	if !region.Pinnable() {
		return nil, ErrCannotPin
	}
	inner, err := p.Engine.Open(peer, region)
	if err != nil {
		return nil, err
	}
	e := inner.Endpoint()
	ticket := probe.Ticket{Epoch: region.Epoch, QP: e.QP, RKey: e.RKey, FirstPSN: uint32(e.FirstPSN), VA: e.VA}
	q := &probeQP{QueuePair: inner, engine: p, region: region.Bytes, ticket: ticket}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[q.ticket] = q
	return q, nil
}

// admit decides on a probe's request, and counts a refusal.
func (p *Probes) admit(req *rdma.Request) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.connect(req); err != nil {
		p.refused.Add(1)
		return err
	}
	return nil
}

// connect accepts a request that has the ticket of an open stream. The caller holds mu.
func (p *Probes) connect(req *rdma.Request) error {
	ticket, err := probe.Decode[probe.Ticket](req.Private)
	if err != nil {
		return err
	}
	q := p.streams[ticket]
	if q == nil {
		return errors.New("no such stream is open here: run the controller, with this collector in its config")
	}

	// The stream's old connection may have ended without this side hearing of it.
	if err := q.disconnect(); err != nil {
		return err
	}
	connection, err := req.Accept(q.region, func(va uint64, rkey uint32) []byte {
		return probe.Encode(probe.Grant{VA: va, Slots: uint64(len(q.region) / recordSize), RKey: rkey})
	})
	if err != nil {
		return err
	}
	q.connection.Store(connection)
	p.log.Info("a probe is connected", "from", connection.Peer())
	return nil
}

// Device implements Engine.
func (p *Probes) Device() Device {
	d := p.Engine.Device()
	d.Counters["probes_refused"] = p.refused.Load()
	return d
}

// Close implements Engine.
func (p *Probes) Close() error { return errors.Join(p.listener.Close(), p.Engine.Close()) }

func (q *probeQP) disconnect() error {
	connection := q.connection.Load()
	if connection == nil {
		return nil
	}
	return connection.Close()
}

// ProbeOf describes the probe that is connected to a queue pair, or is empty.
func ProbeOf(qp QueuePair) string {
	q, ok := qp.(*probeQP)
	if !ok {
		return ""
	}
	connection := q.connection.Load()
	if connection == nil {
		return ""
	}
	return connection.Peer()
}

func (q *probeQP) Close() error {
	q.engine.mu.Lock()
	defer q.engine.mu.Unlock()
	delete(q.engine.streams, q.ticket)
	return errors.Join(q.disconnect(), q.QueuePair.Close())
}
