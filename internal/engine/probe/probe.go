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
	// lastWrites is how long the writes under way get when a stream ends.
	lastWrites = time.Second
)

// Probe keeps a connection for each stream of a soft switch. A record that finds
// none, or no room in it, is dropped: it has its number, so the collector books it as lost.
type Probe struct {
	collectors []netip.AddrPort
	log        *slog.Logger
	running    sync.WaitGroup

	mu    sync.Mutex
	links map[uint32]*link // by epoch
}

type link struct {
	stop func()

	mu     sync.Mutex
	writer *rdma.Writer // nil while there is no connection
	grant  Grant
	broken context.CancelCauseFunc
}

// New returns a probe that offers each stream to the collectors in turn.
func New(collectors []netip.AddrPort, log *slog.Logger) (*Probe, error) {
	return &Probe{collectors: collectors, log: log, links: map[uint32]*link{}}, rdma.CheckCM()
}

// Streams connects those that are new, and ends those that are gone. It does not wait.
func (p *Probe) Streams(tickets []Ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for epoch, l := range p.links {
		if !slices.ContainsFunc(tickets, func(t Ticket) bool { return t.Epoch == epoch }) {
			l.stop()
			delete(p.links, epoch)
		}
	}
	for _, t := range tickets {
		if p.links[t.Epoch] == nil {
			ctx, stop := context.WithCancel(context.Background())
			l := &link{stop: stop}
			p.links[t.Epoch] = l
			p.running.Go(func() { p.keep(ctx, l, t) })
		}
	}
}

// keep connects again whenever it must, until ctx ends. It logs each kind of failure once.
func (p *Probe) keep(ctx context.Context, l *link, t Ticket) {
	logged := map[string]bool{}
	for try := 0; ctx.Err() == nil; try++ {
		connected, err := p.serve(ctx, l, t, p.collectors[try%len(p.collectors)])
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

func (p *Probe) serve(ctx context.Context, l *link, t Ticket, collector netip.AddrPort) (connected bool, err error) {
	w, err := rdma.Dial(ctx, collector, Encode(t))
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	grant, err := Decode[Grant](w.Reply)
	if err != nil || grant.Slots == 0 {
		return false, fmt.Errorf("%v gives no ring: %w", collector, err)
	}
	alive, broken := context.WithCancelCause(ctx)
	defer broken(nil)
	l.mu.Lock()
	l.writer, l.grant, l.broken = w, grant, broken
	l.mu.Unlock()
	p.log.Info("the probe is connected", "to", w.Describe())

	w.AwaitEnd(alive)
	broken(errors.New("the collector ended the connection"))
	l.mu.Lock()
	l.writer = nil
	l.mu.Unlock()
	for start := time.Now(); ctx.Err() != nil && time.Since(start) < lastWrites; time.Sleep(time.Millisecond) {
		if pending, _ := w.Pending(); pending == 0 {
			break
		}
	}
	return true, context.Cause(alive)
}

func (p *Probe) link(epoch uint32) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.links[epoch]
}

// Connected reports whether a stream has a connection.
func (p *Probe) Connected(epoch uint32) bool {
	l := p.link(epoch)
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writer != nil
}

// Write sends consecutive sealed records of a stream, in as few WRITEs as the ring allows. It never waits.
func (p *Probe) Write(epoch uint32, records []byte) {
	l := p.link(epoch)
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for g := l.grant; l.writer != nil && len(records) > 0; {
		slot := uint64((*store.Record)(records).Seq()) % g.Slots
		n := min(uint64(len(records)), (g.Slots-slot)*store.RecordSize, rdma.MaxWrite)
		if err := l.writer.Write(g.VA+slot*store.RecordSize, g.RKey, records[:n]); err != nil && !errors.Is(err, rdma.ErrBusy) {
			l.broken(err)
			l.writer = nil
		}
		records = records[n:]
	}
}

// Close ends all connections, and waits for that.
func (p *Probe) Close() {
	p.Streams(nil)
	p.running.Wait()
}
