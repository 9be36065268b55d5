package probe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/engine/rdma"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/store"
)

const (
	retryEvery = 250 * time.Millisecond
	// drainTimeout is how long the writes under way get when a stream ends.
	drainTimeout = time.Second
)

// Probe keeps a connection for each stream of a soft switch. A record that finds
// none, or no room in it, is dropped: it has its number, so the collector books it as lost.
type Probe struct {
	collectors []netip.AddrPort
	log        *slog.Logger
	running    sync.WaitGroup

	mu      sync.Mutex
	streams map[uint32]*stream // by epoch
}

// stream is the state of one stream's connection.
type stream struct {
	stop func() // ends the stream for good

	mu         sync.Mutex
	writer     *rdma.Writer // nil while there is no connection
	grant      Grant
	disconnect context.CancelCauseFunc // ends the present connection, so that a new one is made
}

// New returns a probe that offers each stream to the collectors in turn.
func New(collectors []netip.AddrPort, log *slog.Logger) (*Probe, error) {
	return &Probe{collectors: collectors, log: log, streams: map[uint32]*stream{}}, rdma.CheckCM()
}

// Streams takes the tickets of all the streams. It connects those that are new,
// and ends those that are gone. It does not wait.
func (p *Probe) Streams(tickets []Ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for epoch, s := range p.streams {
		if !slices.ContainsFunc(tickets, func(t Ticket) bool { return t.Epoch == epoch }) {
			s.stop()
			delete(p.streams, epoch)
		}
	}
	for _, t := range tickets {
		if p.streams[t.Epoch] != nil {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		s := &stream{stop: stop}
		p.streams[t.Epoch] = s
		p.running.Go(func() { p.keepConnected(ctx, s, t) })
	}
}

// keepConnected connects again whenever it must, until ctx ends. Between two connections, it logs each kind of failure once.
func (p *Probe) keepConnected(ctx context.Context, s *stream, t Ticket) {
	logged := map[string]bool{}
	for try := 0; ctx.Err() == nil; try++ {
		collector := p.collectors[try%len(p.collectors)]
		connected, err := p.serve(ctx, s, t, collector)
		if connected {
			clear(logged)
		}
		if ctx.Err() == nil && !logged[err.Error()] {
			logged[err.Error()] = true
			p.log.Warn("records are lost until the probe is connected", "error", err)
		}
		host.Sleep(ctx, retryEvery)
	}
}

// serve makes one connection and holds it until it ends. The error says why it ended or failed, and is never nil.
func (p *Probe) serve(ctx context.Context, s *stream, t Ticket, collector netip.AddrPort) (connected bool, err error) {
	w, err := rdma.Dial(ctx, collector, Encode(t))
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	grant, err := Decode[Grant](w.Reply)
	if err != nil || grant.Slots == 0 {
		return false, fmt.Errorf("%v gives no ring: %w", collector, err)
	}

	alive, disconnect := context.WithCancelCause(ctx)
	defer disconnect(nil)
	s.mu.Lock()
	s.writer = w
	s.grant = grant
	s.disconnect = disconnect
	s.mu.Unlock()
	p.log.Info("the probe is connected", "to", w.Describe())

	w.AwaitEnd(alive)
	disconnect(errors.New("the collector ended the connection")) // an earlier cause stays
	s.mu.Lock()
	s.writer = nil
	s.mu.Unlock()
	if ctx.Err() != nil {
		drain(w) // the stream has ended, and the connection may still be good
	}
	return true, context.Cause(alive)
}

// drain waits until no write is under way, or for drainTimeout.
func drain(w *rdma.Writer) {
	start := time.Now()
	for time.Since(start) < drainTimeout {
		pending, _ := w.Pending() // 0 if the connection has failed
		if pending == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func (p *Probe) stream(epoch uint32) *stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.streams[epoch]
}

// Connected reports whether a stream has a connection.
func (p *Probe) Connected(epoch uint32) bool {
	s := p.stream(epoch)
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer != nil
}

// Write sends consecutive sealed records of a stream, in as few WRITEs as the ring allows. It never waits.
func (p *Probe) Write(epoch uint32, records []byte) {
	s := p.stream(epoch)
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writer != nil && len(records) > 0 {
		slot := uint64((*store.Record)(records).Seq()) % s.grant.Slots
		toRingEnd := (s.grant.Slots - slot) * store.RecordSize
		n := min(uint64(len(records)), toRingEnd, rdma.MaxWrite)
		err := s.writer.Write(s.grant.VA+slot*store.RecordSize, s.grant.RKey, records[:n])
		if err != nil && !errors.Is(err, rdma.ErrBusy) {
			s.disconnect(err)
			s.writer = nil
		}
		records = records[n:]
	}
}

// Close ends all connections, and waits for that.
func (p *Probe) Close() {
	p.Streams(nil)
	p.running.Wait()
}
