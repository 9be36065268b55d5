package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/platform/rpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// ringTimeout allows for making or reading out the largest ring.
	ringTimeout = 2 * time.Minute

	// runTimeout is how long a relay of a running driver may take. It is short, because the driver asks again soon.
	runTimeout = 700 * time.Millisecond
	// commandTimeout is how long a command that runs once waits for a collector.
	commandTimeout = 5 * time.Second
)

// collectorWorker makes a driver's calls to one collector. Several may run at once.
// Those that outlast a pass take no context: they end with their timeouts, or when the worker is closed.
type collectorWorker struct {
	config config.Collector
	// state is what the collector last said. Only the driver's goroutine touches it.
	state *plan.Collector

	mu   sync.Mutex
	conn *grpc.ClientConn
	// closed means that the driver has done with the worker.
	closed bool
}

func (c *collectorWorker) connect() (*grpc.ClientConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, context.Canceled
	}
	if c.conn != nil {
		return c.conn, nil
	}
	var err error
	c.conn, err = rpc.Dial(c.config.Address, c.config.Security)
	return c.conn, err
}

// disconnect closes the connection, which ends the calls on it. The next call makes a new one.
func (c *collectorWorker) disconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		_ = c.conn.Close() // fails only if it is closed already
		c.conn = nil
	}
}

func (c *collectorWorker) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.disconnect()
}

type collectorCall func(context.Context, api.CollectorServiceClient) error

// call makes one call with a deadline, and words its error. It connects first if need be.
func (c *collectorWorker) call(ctx context.Context, timeout time.Duration, do collectorCall) error {
	conn, err := c.connect()
	if err != nil {
		return fmt.Errorf("collector %s: %w", c.config.Name, err)
	}
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = do(callCtx, api.NewCollectorServiceClient(conn))
	if status.Code(err) == codes.DeadlineExceeded {
		c.disconnect() // after a partition, a new connection is quicker than TCP's back-off
	}
	if status.Code(err) == codes.Canceled && ctx.Err() == nil {
		err = status.Error(codes.DeadlineExceeded, "another call timed out, and closed the connection")
	}
	return rpc.Explain(err, "collector "+c.config.Name, c.config.Address, "start `collector serve` there")
}

func (c *collectorWorker) syncSwitch(timeout time.Duration, req *api.SyncSwitchRequest) (resp *api.SyncSwitchResponse, err error) {
	err = c.call(context.Background(), timeout, func(ctx context.Context, client api.CollectorServiceClient) (err error) {
		resp, err = client.SyncSwitch(ctx, req)
		return err
	})
	return resp, err
}

func (c *collectorWorker) openStream(req *api.OpenStreamRequest) (resp *api.OpenStreamResponse, err error) {
	err = c.call(context.Background(), ringTimeout, func(ctx context.Context, client api.CollectorServiceClient) (err error) {
		resp, err = client.OpenStream(ctx, req)
		return err
	})
	return resp, err
}

// closeStream reports whether the collector knew the stream.
func (c *collectorWorker) closeStream(req *api.CloseStreamRequest) (known bool, err error) {
	err = c.call(context.Background(), ringTimeout, func(ctx context.Context, client api.CollectorServiceClient) error {
		_, err := client.CloseStream(ctx, req)
		known = err == nil
		if status.Code(err) == codes.NotFound {
			return nil
		}
		return err
	})
	return known, err
}

func (c *collectorWorker) status(ctx context.Context, maxMissing *uint32) (resp *api.GetStatusResponse, err error) {
	err = c.call(ctx, commandTimeout, func(ctx context.Context, client api.CollectorServiceClient) (err error) {
		resp, err = client.GetStatus(ctx, &api.GetStatusRequest{MaxMissing: maxMissing})
		return err
	})
	return resp, err
}
