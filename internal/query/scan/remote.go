package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// This file is the client of a collector's query service.

// silentPulses is how many of a collector's pulses may fail to come before it counts as not answering.
const silentPulses = 5

// Collector is a collector whose history is read through its query service. Once it has failed, it is not asked again.
type Collector struct {
	Address string
	Client  api.QueryServiceClient
	// Explain words the error of a call.
	Explain func(error) error

	pulse   time.Duration
	failure atomic.Pointer[unansweredError]
}

// Remote returns the history of a collector.
func Remote(c *Collector) Source {
	c.pulse = Pulse
	return Source{name: c.Address, collector: c}
}

// unansweredError is why a collector gave no answer, or only a part of one.
type unansweredError struct{ error }

func (e *unansweredError) Unwrap() error { return e.error }

func isUnanswered(err error) bool {
	_, is := errors.AsType[*unansweredError](err)
	return is
}

// fail words and keeps the error of a call, unless the caller has ended that.
func (c *Collector) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := &unansweredError{c.Explain(err)}
	c.failure.Store(failure)
	return failure
}

// watchdog ends a call that has waited for too long. It counts ticks, so that a client which was suspended blames nobody.
type watchdog struct {
	waiting atomic.Bool
	ticks   atomic.Int32
}

func (w *watchdog) run(ctx context.Context, pulse time.Duration, end context.CancelCauseFunc) {
	ticker := time.NewTicker(pulse)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if w.waiting.Load() && w.ticks.Add(1) >= silentPulses {
			end(status.Error(codes.DeadlineExceeded, "timed out"))
		}
	}
}

// receiveAll makes a call, and hands each of its responses to take.
func receiveAll[R any](
	ctx context.Context, c *Collector, call func(context.Context) (grpc.ServerStreamingClient[R], error), take func(*R) error,
) error {
	earlier := c.failure.Load()
	if earlier != nil {
		return earlier
	}
	calling, end := context.WithCancelCause(ctx)
	var dog watchdog
	var watching sync.WaitGroup
	dog.waiting.Store(true)
	watching.Go(func() { dog.run(calling, c.pulse, end) })
	defer watching.Wait()
	defer end(nil)

	stream, err := call(calling)
	for err == nil {
		var response *R
		response, err = stream.Recv()
		if err != nil {
			break
		}
		dog.waiting.Store(false)
		if err := take(response); err != nil {
			return err
		}
		dog.ticks.Store(0)
		dog.waiting.Store(true)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if calling.Err() != nil {
		err = context.Cause(calling)
	}
	return c.fail(ctx, err)
}

// items calls visit with each item that the collector sends of a scope.
func (c *Collector) items(ctx context.Context, scope *Scope, until store.Position, visit func(item) error) error {
	call := func(ctx context.Context) (api.QueryService_ScanClient, error) {
		return c.Client.Scan(ctx, requestOf(scope, until))
	}
	reader := itemReader{name: c.Address, scope: scope}
	err := receiveAll(ctx, c, call, func(response *api.ScanResponse) error {
		for _, message := range response.GetItems() {
			it, err := reader.read(message)
			if err != nil {
				return c.fail(ctx, err)
			}
			if it == nil {
				continue
			}
			if err := visit(*it); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && !reader.ended {
		return c.fail(ctx, fmt.Errorf("the answer from %s ends early: run the command again", c.Address))
	}
	return err
}

// Identity is what an export must know of a collector's history.
type Identity struct {
	HistoryID string
	// ExportedTo is where the collector itself exports it, or empty.
	ExportedTo string
}

// Identity asks the collector which history it keeps.
func (c *Collector) Identity(ctx context.Context) (Identity, error) {
	answer, err := c.describe(ctx, new(api.DescribeRequest))
	return Identity{HistoryID: answer.GetHistoryId(), ExportedTo: answer.GetExportedTo()}, err
}

// extent is empty if the collector does not answer, which is left for a scan to report.
func (c *Collector) extent(ctx context.Context, withSwitches bool) Extent {
	answer, _ := c.describe(ctx, &api.DescribeRequest{WithExtent: true, WithSwitches: withSwitches})
	if answer.GetRecords() == 0 {
		return Extent{}
	}
	extent := Extent{Records: answer.GetRecords(), First: time.Unix(0, answer.GetFirstNs()), Last: time.Unix(0, answer.GetLastNs())}
	for _, name := range answer.GetSwitches() {
		extent.Switches = append(extent.Switches, names.Printable(name))
	}
	return extent
}

func (c *Collector) describe(ctx context.Context, req *api.DescribeRequest) (last *api.DescribeResponse, err error) {
	call := func(ctx context.Context) (api.QueryService_DescribeClient, error) { return c.Client.Describe(ctx, req) }
	err = receiveAll(ctx, c, call, func(response *api.DescribeResponse) error {
		last = response
		return nil
	})
	return last, err
}
