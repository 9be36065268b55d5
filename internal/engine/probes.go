package engine

import (
	"errors"
	"log/slog"
	"net/netip"
	"sync"

	"github.com/ringtap/ringtap/internal/engine/probe"
	"github.com/ringtap/ringtap/internal/engine/rdma"
)

// Probes adds a second way into another engine's rings: a host probe connects through
// the RDMA connection manager, by iWARP or RoCE, with the ticket of an open stream.
type Probes struct {
	Engine
	listener *rdma.Listener
	log      *slog.Logger

	mu      sync.Mutex
	streams map[probe.Ticket]*probeQP
	refused uint64
}

type probeQP struct {
	QueuePair
	engine     *Probes
	ticket     probe.Ticket
	region     []byte
	connection *rdma.Accepted // nil until a probe comes
}

// ListenForProbes takes inner over, and closes it if it fails.
func ListenForProbes(inner Engine, addr netip.AddrPort, log *slog.Logger) (_ *Probes, err error) {
	p := &Probes{Engine: inner, log: log, streams: map[probe.Ticket]*probeQP{}}
	if p.listener, err = rdma.Listen(addr, p.admit); err != nil {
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
	q := &probeQP{QueuePair: inner, engine: p, region: region.Bytes, ticket: probe.Ticket{Epoch: region.Epoch, QP: e.QP, RKey: e.RKey, FirstPSN: uint32(e.FirstPSN), VA: e.VA}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[q.ticket] = q
	return q, nil
}

// admit puts a new connection in the place of a stream's old one, whose end may not have been heard of.
func (p *Probes) admit(req *rdma.Request) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	ticket, err := probe.Decode[probe.Ticket](req.Private)
	q := p.streams[ticket]
	if err == nil && q == nil {
		err = errors.New("no such stream is open here: run the controller, with this collector in its config")
	}
	if err == nil {
		err = q.disconnect()
	}
	if err == nil {
		q.connection, err = req.Accept(q.region, func(va uint64, rkey uint32) []byte {
			return probe.Encode(probe.Grant{VA: va, Slots: uint64(len(q.region) / recordSize), RKey: rkey})
		})
	}
	if err != nil {
		p.refused++
		return err
	}
	p.log.Info("a probe is connected", "from", q.connection.Peer())
	return nil
}

// Device implements Engine.
func (p *Probes) Device() Device {
	d := p.Engine.Device()
	p.mu.Lock()
	defer p.mu.Unlock()
	d.Counters["probes_refused"] = p.refused
	return d
}

// Close implements Engine.
func (p *Probes) Close() error { return errors.Join(p.listener.Close(), p.Engine.Close()) }

func (q *probeQP) disconnect() error {
	if q.connection == nil {
		return nil
	}
	return q.connection.Close()
}

// ProbeOf describes the probe that is connected to a queue pair, or is empty.
func ProbeOf(qp QueuePair) string {
	q, ok := qp.(*probeQP)
	if !ok {
		return ""
	}
	q.engine.mu.Lock()
	defer q.engine.mu.Unlock()
	if q.connection == nil {
		return ""
	}
	return q.connection.Peer()
}

func (q *probeQP) Close() error {
	q.engine.mu.Lock()
	defer q.engine.mu.Unlock()
	delete(q.engine.streams, q.ticket)
	return errors.Join(q.disconnect(), q.QueuePair.Close())
}
