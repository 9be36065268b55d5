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
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/platform/rpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// ringTimeout allows for making or reading out the largest ring.
	ringTimeout = 2 * time.Minute

	// runTimeout is how long a running driver waits for a relay. It is short, because the driver asks again soon.
	runTimeout = 700 * time.Millisecond
	// commandTimeout is how long a command that runs once waits for a collector.
	commandTimeout = 5 * time.Second
)

// collectorWorker makes a driver's calls to one collector, one at a time. It shares
// nothing with the switch's worker or another collector's, so they can all run at once.
type collectorWorker struct {
	config config.Collector
	conn   *grpc.ClientConn
	// state is what the collector last said. Of the worker's methods, only relay touches it.
	state plan.Collector
}

// call makes one call with a deadline, and words its error. It connects first if need be.
func (c *collectorWorker) call(ctx context.Context, timeout time.Duration, do collectorCall) error {
	if c.conn == nil {
		conn, err := rpc.Dial(c.config.Address, c.config.Security)
		if err != nil {
			return fmt.Errorf("collector %s: %w", c.config.Name, err)
		}
		c.conn = conn
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := do(ctx, api.NewCollectorServiceClient(c.conn))
	if status.Code(err) == codes.DeadlineExceeded {
		c.disconnect() // after a partition, a new connection is quicker than TCP's back-off
	}
	return rpc.Explain(err, "collector "+c.config.Name, c.config.Address, "start `collector serve` there")
}

type collectorCall func(context.Context, api.CollectorServiceClient) error

func (c *collectorWorker) disconnect() {
	if c.conn != nil {
		_ = c.conn.Close() // fails only if it is closed already
		c.conn = nil
	}
}

// relay gives the collector the switch's counters, and learns its streams. If sw is nil, it only learns.
func (c *collectorWorker) relay(ctx context.Context, timeout time.Duration, switchName string, sw *plan.Switch) {
	// A stream's count needs its base, which may first come with the answer. A second call then gives the count.
	for range 2 {
		req := &api.SyncSwitchRequest{Switch: switchName}
		if sw != nil {
			req.Counters = sw.Counters.Totals
			req.Sent = c.state.Counts(sw)
		}
		c.state.Err = c.call(ctx, timeout, func(ctx context.Context, client api.CollectorServiceClient) error {
			resp, err := client.SyncSwitch(ctx, req)
			if err == nil {
				c.state.Learn(resp.GetStreams(), time.Now())
			}
			return err
		})
		if c.state.Err != nil || sw == nil {
			return
		}
		if len(c.state.Counts(sw)) <= len(req.Sent) {
			return
		}
	}
}

func (c *collectorWorker) openStream(ctx context.Context, action plan.OpenStream, clockZero func() time.Time) (result plan.Result) {
	req := &api.OpenStreamRequest{RequestId: rand.Text(), Source: action.Source}
	if clockZero != nil {
		req.ClockZero = timestamppb.New(clockZero())
	}
	result.Err = c.call(ctx, ringTimeout, func(ctx context.Context, client api.CollectorServiceClient) (err error) {
		result.Opened, err = client.OpenStream(ctx, req)
		return err
	})
	return result
}

func (c *collectorWorker) closeStream(ctx context.Context, action plan.CloseStream) error {
	req := &api.CloseStreamRequest{Epoch: action.Stream.GetTarget().GetEpoch(), FinalSent: action.FinalSent, LastSeen: action.Stream}
	return c.call(ctx, ringTimeout, func(ctx context.Context, client api.CollectorServiceClient) error {
		_, err := client.CloseStream(ctx, req)
		if status.Code(err) == codes.NotFound {
			return nil
		}
		return err
	})
}

func (c *collectorWorker) status(ctx context.Context, maxMissing *uint32) (resp *api.GetStatusResponse, err error) {
	err = c.call(ctx, commandTimeout, func(ctx context.Context, client api.CollectorServiceClient) (err error) {
		resp, err = client.GetStatus(ctx, &api.GetStatusRequest{MaxMissing: maxMissing})
		return err
	})
	return resp, err
}
