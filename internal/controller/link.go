package controller

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/platform/rpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// ringTimeout allows for making or reading out the largest ring.
	ringTimeout = 2 * time.Minute

	// downAfter is how long a collector may fail to answer before a standby takes its flows.
	downAfter = 600 * time.Millisecond
)

// link is a driver's connection to one collector, and what that last said.
type link struct {
	collector config.Collector
	conn      *grpc.ClientConn

	streams  map[uint32]*api.Stream // the switch's streams that are open or wait for their final counts, by epoch
	err      error                  // of the last relay
	answered time.Time
}

// call makes one call, with a deadline, and words its error.
func (l *link) call(ctx context.Context, timeout time.Duration, do func(context.Context, api.CollectorServiceClient) error) (err error) {
	if l.conn == nil {
		if l.conn, err = rpc.Dial(l.collector.Address, l.collector.Security); err != nil {
			return fmt.Errorf("collector %s: %w", l.collector.Name, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err = do(ctx, api.NewCollectorServiceClient(l.conn)); status.Code(err) == codes.DeadlineExceeded {
		l.close() // after a partition, a new connection is quicker than TCP's back-off
	}
	return rpc.Explain(err, "collector "+l.collector.Name, l.collector.Address, "start `collector serve` there")
}

func (l *link) close() {
	if l.conn != nil {
		_ = l.conn.Close() // fails only if it is closed already
		l.conn = nil
	}
}

func (l *link) down() bool { return l.err != nil && time.Since(l.answered) > downAfter }

// relay gives the collector the switch's counters, and learns its streams. With no view it only learns.
func (l *link) relay(ctx context.Context, timeout time.Duration, name string, v *view) {
	// A stream's count needs its base, which may first come with the answer.
	for range 2 {
		req := &api.SyncSwitchRequest{Switch: name}
		if v != nil {
			req.Counters, req.Sent = v.totals, l.counts(v)
		}
		l.err = l.call(ctx, timeout, func(ctx context.Context, c api.CollectorServiceClient) error {
			resp, err := c.SyncSwitch(ctx, req)
			if err == nil {
				l.learn(resp.GetStreams())
			}
			return err
		})
		if l.err != nil || v == nil || len(l.counts(v)) <= len(req.Sent) {
			return
		}
	}
}

// learn takes the collector's list. A stream that has left it ended with a
// collector that keeps nothing on disk, so its books are kept here until it is closed.
func (l *link) learn(streams []*api.Stream) {
	if l.streams == nil {
		l.streams = map[uint32]*api.Stream{}
	}
	for _, old := range l.streams {
		if old.State = api.StreamState_STREAM_STATE_CLOSED; old.GetClosed() == nil {
			old.Closed = timestamppb.New(l.answered)
		}
	}
	for _, stream := range streams {
		l.streams[stream.GetTarget().GetEpoch()] = stream
	}
	l.answered = time.Now()
}

// live returns a stream that has a ring at the collector, or nil.
func (l *link) live(epoch uint32) *api.Stream {
	if stream := l.streams[epoch]; stream.GetState() != api.StreamState_STREAM_STATE_CLOSED {
		return stream
	}
	return nil
}

// counts returns what the switch has sent in each stream that it writes to this collector.
func (l *link) counts(v *view) map[uint32]uint64 {
	counts := map[uint32]uint64{}
	for epoch, stream := range l.streams {
		if sent, known := v.sent(stream.GetSource()); known && v.streams.has(epoch) {
			counts[epoch] = sent
		}
	}
	return counts
}

func (l *link) open(ctx context.Context, source *api.Source, clockZero func() time.Time) (resp *api.OpenStreamResponse, err error) {
	req := &api.OpenStreamRequest{RequestId: rand.Text(), Source: source}
	if clockZero != nil {
		req.ClockZero = timestamppb.New(clockZero())
	}
	err = l.call(ctx, ringTimeout, func(ctx context.Context, c api.CollectorServiceClient) (err error) {
		resp, err = c.OpenStream(ctx, req)
		return err
	})
	if err == nil {
		l.streams[resp.GetTarget().GetEpoch()] = &api.Stream{Source: source, Target: resp.GetTarget(), State: api.StreamState_STREAM_STATE_OPEN, Opened: timestamppb.Now()}
	}
	return resp, err
}

func (l *link) closeStream(ctx context.Context, epoch uint32, finalSent *uint64) error {
	return l.call(ctx, ringTimeout, func(ctx context.Context, c api.CollectorServiceClient) error {
		_, err := c.CloseStream(ctx, &api.CloseStreamRequest{Epoch: epoch, FinalSent: finalSent, LastSeen: l.streams[epoch]})
		if err == nil || status.Code(err) == codes.NotFound {
			delete(l.streams, epoch)
			return nil
		}
		return err
	})
}

func (l *link) status(ctx context.Context, maxMissing *uint32) (resp *api.GetStatusResponse, err error) {
	err = l.call(ctx, patientTimeout, func(ctx context.Context, c api.CollectorServiceClient) (err error) {
		resp, err = c.GetStatus(ctx, &api.GetStatusRequest{MaxMissing: maxMissing})
		return err
	})
	return resp, err
}
