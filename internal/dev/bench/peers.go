package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/engine/afpacket"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/roce"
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

// Run needs an isolated process. It gives the median round of each peer.
func (p *Peers) Run(ctx context.Context) (*Comparison, error) {
	samples, failures := make([][]Result, len(peers)), make([]error, len(peers))
	for round := range p.Rounds {
		for i := range peers {
			if p.Progress(round*len(peers)+i, p.Rounds*len(peers), peers[i].name); failures[i] == nil && ctx.Err() == nil {
				var r Result
				if r, failures[i] = p.measure(ctx, &peers[i]); failures[i] == nil {
					samples[i] = append(samples[i], r)
				}
			}
		}
	}
	c := newComparison()
	for i, peer := range peers {
		r := skipped(peer.name, errors.Join(failures[i], ctx.Err(), errors.New("")))
		if len(samples[i]) > 0 {
			r = middle(samples[i])
		}
		// Of a peer's several settings, the fastest stands for it.
		if j := slices.IndexFunc(c.Results, func(other Result) bool { return other.Name == r.Name }); j < 0 {
			c.Results = append(c.Results, r)
		} else if best := c.Results[j].Mpps; r.Mpps != nil && (best == nil || *r.Mpps > *best) {
			c.Results[j] = r
		}
	}
	return c, errors.Join(c.judgePeers(ctx, p.Duration), ctx.Err())
}

func (c *Comparison) judgePeers(ctx context.Context, duration time.Duration) error {
	r, err := newRings(1, cpuRing)
	if err != nil {
		return err
	}
	g := newReading(r)
	reader, err := interleave(ctx, duration, g.stage("reader", g.read))
	if err = errors.Join(err, r.close()); err != nil {
		return err
	}
	reader[0].Note = new("not on the veth: all that runs behind a NIC")
	c.Results = append(c.Results, reader...)
	var fastest *Result
	for _, name := range []string{"tcpdump", "tcpdump-null", "udp-socket", "dpdk"} {
		if r := c.find(name); r != nil && (fastest == nil || *r.Mpps > *fastest.Mpps) {
			fastest = r
		}
	}
	for _, ours := range []string{"ringtap-xdp", "ringtap-packet"} {
		c.cheaper(ours, "tcpdump", 3)
		if c.cheaper(ours, "udp-socket", 5); fastest != nil {
			c.faster(ours, fastest.Name, 0.95)
		}
	}
	c.cheaper("reader", "tcpdump", 20)
	c.cheaper("ringtap-probe", "tcpdump-null", 1)
	return nil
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
	if link.socket, err = veth.Sender(); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, link.socket.Close()) }()
	receiver, err := peer.start(veth)
	if err != nil {
		return r, err
	}
	defer receiver.close()
	rig, err := demo.StartRig(ctx, demo.RigOptions{
		Name: "bench", Link: link, Form: roce.V2IPv4, Transport: roce.UC, Collector: collector.Config{RingSize: store.MinRingSize},
		Elsewhere: config.Collector{Name: "peer", Address: receiver.service},
	})
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()

	sending, cancel := context.WithTimeout(ctx, p.Duration)
	defer cancel()
	cpu, softIRQ := host.ProcessCPU(receiver.Pid()), host.SoftIRQ()
	played := rig.Switch.Flood(sending, p.Rate, 0)
	time.Sleep(20 * time.Millisecond) // for the last frames
	cpu, softIRQ = host.ProcessCPU(receiver.Pid())-cpu, host.SoftIRQ()-softIRQ
	if _, err := rig.Finish(ctx); err != nil {
		return r, err
	}
	delivered, err := receiver.count()
	if err != nil || delivered == 0 || delivered > float64(played.Packets) {
		return r, errors.Join(err, fmt.Errorf("it counted %.0f of %d frames", delivered, played.Packets))
	}
	return Result{
		Name: peer.name, Mpps: new(delivered / played.Elapsed.Seconds() / 1e6), Loss: new(1 - delivered/float64(played.Packets)),
		CPU: new(float64(cpu) / delivered), WithSoftIRQ: new(float64(cpu+softIRQ) / delivered), Note: &peer.settings,
	}, nil
}
