package collector

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/collector/message"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// OpenStream implements the service.
func (c *Collector) OpenStream(ctx context.Context, req *api.OpenStreamRequest) (*api.OpenStreamResponse, error) {
	peer, err := checkRequest(req)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	c.openMu.Lock()
	defer c.openMu.Unlock()
	select {
	case <-c.stop:
		return nil, status.Error(codes.Unavailable, "the collector is stopping")
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	default:
	}
	streams := c.openStreams()
	for _, s := range streams {
		if s.requestID != req.GetRequestId() || s.source.GetSwitch() != req.GetSource().GetSwitch() {
			continue
		}
		if !proto.Equal(s.source, req.GetSource()) {
			return nil, status.Error(codes.AlreadyExists, "this request_id opened a different stream: use a new one")
		}
		return &api.OpenStreamResponse{Target: s.target, Rkey: s.qp.Endpoint().RKey}, nil
	}
	if err := c.checkRoom(len(streams)); err != nil {
		return nil, status.Error(codes.ResourceExhausted, err.Error())
	}
	s, err := c.newStream(req, peer)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	c.mu.Lock()
	c.open[s.target.GetEpoch()] = s
	c.noteSwitch(s.source.GetSwitch())
	c.mu.Unlock()
	s.loop.add(s)
	c.log.Info("stream opened", "switch", s.source.GetSwitch(), "epoch", names.Epoch(s.target.GetEpoch()),
		"roce", peer.Form, "transport", peer.Transport, "buffer", s.buffer, "ring", units.Size(c.config.RingSize))
	return &api.OpenStreamResponse{Target: s.target, Rkey: s.qp.Endpoint().RKey}, nil
}

func checkRequest(req *api.OpenStreamRequest) (peer engine.Peer, err error) {
	src := req.GetSource()
	if err := names.Check(src.GetSwitch()); err != nil {
		return peer, fmt.Errorf("source.switch: %w", err)
	}
	peer = engine.Peer{Form: message.ToForm(src.GetForm()), VLAN: uint16(src.GetVlan()), QP: src.GetQp()}
	var knownTransport bool
	peer.Transport, knownTransport = message.ToTransport(src.GetTransport())
	mac, macErr := net.ParseMAC(src.GetMac())
	copy(peer.MAC[:], mac)
	peer.Addr, err = netip.ParseAddr(src.GetAddress())
	switch {
	case req.GetRequestId() == "" || len(req.GetRequestId()) > 128:
		return peer, errors.New("request_id must have 1 to 128 bytes")
	case peer.Form == 0 || !knownTransport:
		return peer, errors.New("source.form and source.transport must be set")
	case macErr != nil || len(mac) != len(peer.MAC):
		return peer, fmt.Errorf("source.mac %q is not an Ethernet address such as 02:00:00:00:00:01", src.GetMac())
	case err != nil || peer.Addr.Zone() != "" || peer.Addr.Is4() != (peer.Form == roce.V2IPv4):
		return peer, fmt.Errorf("source.address %q is not an address for RoCE %v", src.GetAddress(), peer.Form)
	case src.GetVlan() > 4094 || src.GetQp() >= 1<<24:
		return peer, errors.New("source.vlan must be below 4095, and source.qp below 2^24")
	case req.GetClockZero() != nil && !req.GetClockZero().IsValid():
		return peer, errors.New("clock_zero is not a valid time")
	}
	return peer, nil
}

// checkRoom reports whether one more stream fits beside those that are open.
func (c *Collector) checkRoom(open int) error {
	if open >= MaxStreams {
		return fmt.Errorf("the collector has its limit of %d streams: use another collector", MaxStreams)
	}
	size := c.config.RingSize
	if used := int64(open) * size; c.config.MaxMemory > 0 && used+size > c.config.MaxMemory {
		return fmt.Errorf("%d rings hold %s, and another of %s would pass --max-memory %s: raise that, or lower --ring",
			open, units.Size(used), units.Size(size), units.Size(c.config.MaxMemory))
	}
	return c.config.Check()
}

func (c *Collector) newStream(req *api.OpenStreamRequest, peer engine.Peer) (*stream, error) {
	s := &stream{requestID: req.GetRequestId(), source: req.GetSource(), buffer: "memory", deliver: c.deliver}
	opts := store.RingOptions{Size: c.config.RingSize, Switch: s.source.GetSwitch(), Epoch: c.freeEpoch()}
	if c.config.RingDir != "" {
		s.ringPath, s.buffer = ringPath(c.config.RingDir, opts.Switch, opts.Epoch), "disk (direct)"
		opts.Path = s.ringPath
	}
	err := c.connect(s, opts, peer)
	if errors.Is(err, engine.ErrCannotPin) {
		c.stagingOnce.Do(func() {
			c.log.Warn("rings stay in memory and are copied to their files each second: for direct ones, move --ring-dir", "because", err)
		})
		opts.Staged, s.buffer = true, "disk (staged)"
		err = c.connect(s, opts, peer)
	}
	if err != nil && opts.Path != "" && s.ring == nil {
		c.log.Error("a stream gets a ring in memory, since its disk has failed", "switch", opts.Switch, "error", err)
		opts.Path, s.ringPath, s.buffer = "", "", "memory"
		err = c.connect(s, opts, peer)
	}
	if err != nil {
		return nil, err
	}
	var readerOpts store.ReaderOptions
	if zero := req.GetClockZero(); zero != nil {
		readerOpts.Clock = &store.Clock{Wall: zero.AsTime().UnixNano()}
	}
	s.reader = store.NewReader(s.ring, readerOpts)
	s.opened, s.wanted = time.Now(), time.Now()
	e := s.qp.Endpoint()
	s.target = &api.Target{
		Epoch: opts.Epoch, Qp: e.QP, Va: e.VA, Slots: s.ring.Slots(), FirstPsn: uint32(e.FirstPSN),
		Mac: e.MAC.String(), Address: e.Addr.String(),
	}
	s.loop = slices.MinFunc(c.readers, func(a, b *readLoop) int { return a.load() - b.load() })
	return s, nil
}

// connect gives s a ring and a queue pair, or leaves nothing behind.
func (c *Collector) connect(s *stream, opts store.RingOptions, peer engine.Peer) (err error) {
	if allocate := func() { s.ring, err = store.NewRing(opts) }; c.config.Node != nil {
		host.OnNode(*c.config.Node, allocate)
	} else {
		allocate()
	}
	if err != nil {
		return err
	}
	region := engine.Region{Bytes: s.ring.Bytes(), Epoch: opts.Epoch}
	if !opts.Staged {
		region.Path = opts.Path
	}
	if s.qp, err = c.engine.Open(peer, region); err != nil {
		err = errors.Join(err, s.ring.Close())
		if opts.Path != "" {
			err = errors.Join(err, os.Remove(opts.Path))
		}
	}
	return err
}

func (c *Collector) freeEpoch() uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if epoch := store.NewEpoch(); c.open[epoch] == nil && c.findClosed(epoch) == nil {
			return epoch
		}
	}
}

// deliver is where every collected batch goes.
func (c *Collector) deliver(b *store.Batch) {
	if c.history != nil {
		c.history.Append(b)
	}
	c.feed.offer(b)
	if c.config.Observe != nil {
		c.config.Observe(b)
	}
}
