package collector

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// SyncSwitch implements the service.
func (c *Collector) SyncSwitch(_ context.Context, req *api.SyncSwitchRequest) (*api.SyncSwitchResponse, error) {
	name := req.GetSwitch()
	if err := names.Check(name); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "switch: %v", err)
	}
	for _, sent := range req.GetSent() {
		if sent > maxCount {
			return nil, status.Errorf(codes.InvalidArgument, "sent %d cannot be a switch's count", sent)
		}
	}
	if req.GetCounters() != nil {
		c.mu.Lock()
		c.noteSwitch(name)
		c.switches[name] = &api.Switch{Name: name, Counters: req.GetCounters(), Relayed: timestamppb.Now()}
		c.mu.Unlock()
	}
	resp := new(api.SyncSwitchResponse)
	for _, s := range c.openStreams() {
		if s.source.GetSwitch() != name {
			continue
		}
		if sent, named := req.GetSent()[s.target.GetEpoch()]; named {
			s.renew(sent)
		}
		resp.Streams = append(resp.Streams, c.describe(s, 0))
	}
	for _, s := range c.unsettledStreams() {
		if s.GetSource().GetSwitch() == name {
			resp.Streams = append(resp.Streams, withMissing(s, 0))
		}
	}
	return resp, nil
}

// noteSwitch puts a switch on the books, if need be in place of the one that
// was heard from longest ago. The caller holds mu.
func (c *Collector) noteSwitch(name string) {
	if c.switches[name] != nil {
		return
	}
	if len(c.switches) >= MaxSwitches {
		oldest := slices.MinFunc(slices.Collect(maps.Values(c.switches)), func(a, b *api.Switch) int {
			return a.GetRelayed().AsTime().Compare(b.GetRelayed().AsTime())
		})
		delete(c.switches, oldest.GetName())
		delete(c.past, oldest.GetName())
	}
	c.switches[name] = &api.Switch{Name: name}
}

// GetStatus implements the service.
func (c *Collector) GetStatus(_ context.Context, req *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	maxMissing := store.MaxMissing
	if req != nil && req.MaxMissing != nil {
		maxMissing = int(min(req.GetMaxMissing(), store.MaxMissing))
	}
	resp := c.Status(maxMissing)
	if c.config.Links != nil {
		for _, link := range c.config.Links() {
			resp.Connections = append(resp.Connections, &api.Connection{Peer: link.Peer, Protocol: link.Protocol, Fallback: link.Fallback})
		}
	}
	return resp, nil
}

// Status returns the books, with at most maxMissing ranges for each stream.
func (c *Collector) Status(maxMissing int) *api.GetStatusResponse {
	c.mu.Lock()
	open, closed := c.openLocked(), slices.Clone(c.closed)
	switches := slices.SortedFunc(maps.Values(c.switches), func(a, b *api.Switch) int { return cmp.Compare(a.GetName(), b.GetName()) })
	c.mu.Unlock()

	device := c.engine.Device()
	resp := &api.GetStatusResponse{
		Switches: switches, IcrcKernel: icrc.Kernel(),
		Device: &api.Device{Engine: device.Engine, Name: device.Name, Counters: device.Counters, Reason: c.config.EngineReason},
	}
	for _, s := range closed {
		resp.Streams = append(resp.Streams, withMissing(s, maxMissing))
	}
	for _, s := range open {
		resp.Streams = append(resp.Streams, c.describe(s, maxMissing))
	}
	slices.SortStableFunc(resp.Streams, func(a, b *api.Stream) int { return a.GetOpened().AsTime().Compare(b.GetOpened().AsTime()) })
	if c.history != nil {
		if err := c.history.Err(); err != nil {
			resp.HistoryError = err.Error()
		}
	}
	return resp
}

func (c *Collector) describe(s *stream, maxMissing int) *api.Stream {
	out := s.describe(maxMissing)
	if c.history != nil {
		out.Ledger.Unstored = c.history.Unstored(s.target.GetEpoch())
	}
	return out
}

// withMissing returns s, or a copy of it with no more than n missing ranges.
func withMissing(s *api.Stream, n int) *api.Stream {
	if len(s.GetLedger().GetMissing()) <= n {
		return s
	}
	s = proto.CloneOf(s)
	s.Ledger.Missing, s.Ledger.MissingTruncated = slices.Clone(s.GetLedger().GetMissing()[:n]), true
	return s
}
