package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/engine/afpacket"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/store"
)

// Peers sends the same frames down a veth pair to each receiver in turn.
type Peers struct {
	Duration time.Duration
	Rounds   int
	// Rate is 0 for as fast as the pair carries them.
	Rate     float64
	Progress func(done, total int, what string)
}

// errMiscount is the failure of a peer that ran, and counted no frames or more than were sent.
var errMiscount = errors.New("it did not do its work")

// lastFramesWait is how long the last frames get to reach a peer.
const lastFramesWait = 20 * time.Millisecond

// Run needs an isolated process. It gives the median round of each peer. A peer that
// cannot run is skipped, but a miscount by a part of this program is an error.
func (p *Peers) Run(ctx context.Context) (*Comparison, error) {
	results := make([][]Result, len(peers))
	failures := make([]error, len(peers))
	for round := range p.Rounds {
		for i, peer := range peers {
			p.Progress(round*len(peers)+i, p.Rounds*len(peers), peer.name)
			if failures[i] != nil {
				continue
			}
			r, err := p.measure(ctx, &peer)
			switch {
			case ctx.Err() != nil:
				return nil, ctx.Err()
			case errors.Is(err, errMiscount) && peer.isSelf():
				return nil, fmt.Errorf("%s: %w", peer.name, err)
			case err != nil:
				failures[i] = err
			default:
				results[i] = append(results[i], r)
			}
		}
	}
	c := newComparison()
	for i, peer := range peers {
		if len(results[i]) == 0 {
			c.keepFastest(skipped(peer.name, failures[i]))
		} else {
			c.keepFastest(medianResult(results[i]))
		}
	}
	if err := c.addReader(ctx, p.Duration); err != nil {
		return nil, err
	}
	c.addPeerRatios()
	return c, ctx.Err()
}

// keepFastest adds a result. Of a peer's several settings, the fastest stands for it.
func (c *Comparison) keepFastest(r Result) {
	i := slices.IndexFunc(c.Results, func(other Result) bool { return other.Name == r.Name })
	if i < 0 {
		c.Results = append(c.Results, r)
		return
	}
	if r.Mpps == nil {
		return
	}
	best := c.Results[i].Mpps
	if best == nil || *r.Mpps > *best {
		c.Results[i] = r
	}
}

// addReader times the reader alone, which is all that a collector runs behind a NIC.
func (c *Comparison) addReader(ctx context.Context, duration time.Duration) (err error) {
	r, err := newRings(1, cpuRing)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	results, err := interleave(ctx, duration, newFilledRings(r).readerStage("reader"))
	if err != nil {
		return err
	}
	results[0].Note = new("not on the veth: all that runs behind a NIC")
	c.Results = append(c.Results, results[0])
	return nil
}

func (c *Comparison) addPeerRatios() {
	var fastest *Result
	for _, name := range []string{"tcpdump", "tcpdump-null", "udp-socket", "dpdk"} {
		r := c.find(name)
		if r == nil {
			continue
		}
		if fastest == nil || *r.Mpps > *fastest.Mpps {
			fastest = r
		}
	}
	for _, ours := range []string{"ringtap-xdp", "ringtap-packet"} {
		c.cheaper(ours, "tcpdump", 3)
		c.cheaper(ours, "udp-socket", 5)
		if fastest != nil {
			c.faster(ours, fastest.Name, 0.95)
		}
	}
	c.cheaper("reader", "tcpdump", 20)
	c.cheaper("ringtap-probe", "tcpdump-null", 1)
}

// vethSender is a rig's link that sends down a veth pair. Its engine is a stand-in
// that only gives the switch a stream, for a peer that is not a collector.
type vethSender struct {
	lab.DMALink
	socket *afpacket.Socket
}

func (l *vethSender) Send(frames [][]byte) { l.socket.Send(frames) }

func (p *Peers) measure(ctx context.Context, peer *peer) (r Result, err error) {
	veth, err := lab.NewVeth("peer")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, veth.Close()) }()
	link := &vethSender{DMALink: lab.DMALink{MAC: engine.Port{Interface: veth.Far}.MAC(), Addr: lab.VethAddr}}
	link.socket, err = veth.Sender()
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, link.socket.Close()) }()
	receiver, err := peer.start(veth)
	if err != nil {
		return r, err
	}
	defer receiver.Close()
	opts := rigOptions(link, store.MinRingSize)
	opts.Elsewhere = config.Collector{Name: "peer", Address: receiver.service}
	rig, err := demo.StartRig(ctx, opts)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()

	sending, cancel := context.WithTimeout(ctx, p.Duration)
	defer cancel()
	cpuBefore := host.ProcessCPU(receiver.Pid())
	softIRQBefore := host.SoftIRQ()
	played := rig.Switch.Flood(sending, p.Rate, 0)
	time.Sleep(lastFramesWait)
	cpu := host.ProcessCPU(receiver.Pid()) - cpuBefore
	softIRQ := host.SoftIRQ() - softIRQBefore
	_, err = rig.Finish(ctx)
	if err != nil {
		return r, err
	}
	delivered, err := receiver.count()
	if err != nil {
		return r, fmt.Errorf("%w: %w", errMiscount, err)
	}
	sent := float64(played.Packets)
	if delivered == 0 || delivered > sent {
		return r, fmt.Errorf("%w: it counted %.0f of %.0f frames", errMiscount, delivered, sent)
	}
	return Result{
		Name:        peer.name,
		Mpps:        new(delivered / played.Elapsed.Seconds() / 1e6),
		CPU:         new(float64(cpu) / delivered),
		WithSoftIRQ: new(float64(cpu+softIRQ) / delivered),
		Loss:        new(1 - delivered/sent),
		Note:        &peer.settings,
	}, nil
}
