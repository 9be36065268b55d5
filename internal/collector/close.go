package collector

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/wire"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// closeGrace is how long a closing stream waits for its last frames to cross the network.
	closeGrace = 200 * time.Millisecond

	// maxCount is above any real count: seven centuries at 200 Mpps.
	maxCount = 1 << 62
)

// CloseStream implements the service.
func (c *Collector) CloseStream(_ context.Context, req *api.CloseStreamRequest) (*api.CloseStreamResponse, error) {
	if req.GetFinalSent() > maxCount {
		return nil, status.Errorf(codes.InvalidArgument, "final_sent %d cannot be a switch's count", req.GetFinalSent())
	}
	c.mu.Lock()
	s, closed := c.open[req.GetEpoch()], c.findClosed(req.GetEpoch())
	c.mu.Unlock()
	switch {
	case s != nil:
		closed = c.closeStream(s, req.FinalSent)
	case closed == nil:
		return nil, status.Errorf(codes.NotFound, "no stream has epoch %s", wire.Epoch(req.GetEpoch()))
	}
	return &api.CloseStreamResponse{Stream: closed}, nil
}

// closeStream waits for the frames that are still on their way, and closes s.
// finalSent is the switch's last count, if that is known.
func (c *Collector) closeStream(s *stream, finalSent *uint64) *api.Stream {
	if finalSent != nil {
		s.renew(*finalSent)
		newest, moved := s.newest(), time.Now()
		for newest < *finalSent && time.Since(moved) < closeGrace {
			time.Sleep(2 * time.Millisecond)
			if n := s.newest(); n != newest {
				newest, moved = n, time.Now()
			}
		}
	}
	c.engine.Flush()
	return c.finish(s, finalSent)
}

// finish closes a stream's books and frees what it holds. Later calls return the same result.
func (c *Collector) finish(s *stream, finalSent *uint64) *api.Stream {
	s.closeOnce.Do(func() {
		err := s.qp.Close()
		s.loop.remove(s)
		now := time.Now()
		s.mu.Lock()
		s.reader.Finish(now, s.deliver)
		s.finished = true
		s.mu.Unlock()

		ledger, _ := s.books(store.MaxMissing)
		last := store.ClosedStream{
			Switch: s.source.GetSwitch(), Epoch: s.target.GetEpoch(), Opened: s.opened, Closed: now, Ledger: ledger,
			Exact: finalSent != nil && *finalSent == ledger.Sent,
		}
		if c.history != nil {
			c.history.CloseStream(&last)
		}
		if err = errors.Join(err, s.ring.Close(), c.retireRingFile(s, ledger.Collected)); err != nil {
			c.log.Error("cannot release all of a stream", "switch", last.Switch, "error", err)
		}
		s.final = s.describe(store.MaxMissing)
		s.final.State, s.final.Closed = api.StreamState_STREAM_STATE_CLOSED, timestamppb.New(now)
		s.final.Ledger.Exact, s.final.Ledger.Unstored = last.Exact, last.Unstored

		c.mu.Lock()
		delete(c.open, last.Epoch)
		c.keepClosed(s.final)
		c.mu.Unlock()
		c.log.Info("stream closed", "switch", last.Switch, "epoch", wire.Epoch(last.Epoch), "exact", last.Exact,
			"sent", last.Sent, "collected", last.Collected, "lost", last.Lost, "overrun", last.Overrun)
	})
	return s.final
}

// keepClosed adds a closed stream to those that a status lists. The caller holds mu.
func (c *Collector) keepClosed(closed *api.Stream) {
	c.closed = append(c.closed, closed)
	if i := len(c.closed) - 1 - keptWhole; i >= 0 {
		c.closed[i] = withMissing(c.closed[i], keptRanges)
	}
	if len(c.closed) > keptClosed {
		c.closed[0] = nil
		c.closed = c.closed[1:]
	}
}

// findClosed returns a closed stream, or nil. The caller holds mu.
func (c *Collector) findClosed(epoch uint32) *api.Stream {
	for _, s := range c.closed {
		if s.GetTarget().GetEpoch() == epoch {
			return s
		}
	}
	return nil
}
