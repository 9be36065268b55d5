package collector

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/platform/names"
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
func (c *Collector) CloseStream(ctx context.Context, req *api.CloseStreamRequest) (*api.CloseStreamResponse, error) {
	if req.GetFinalSent() > maxCount {
		return nil, status.Errorf(codes.InvalidArgument, "final_sent %d cannot be a switch's count", req.GetFinalSent())
	}
	if seen := req.GetLastSeen(); seen != nil && (checkSeen(seen) != nil || seen.GetTarget().GetEpoch() != req.GetEpoch()) {
		return nil, status.Error(codes.InvalidArgument, "last_seen is not this stream as SyncSwitch gave it")
	}
	c.mu.Lock()
	s := c.open[req.GetEpoch()]
	c.mu.Unlock()
	if s != nil {
		return &api.CloseStreamResponse{Stream: c.closeStream(s, req.FinalSent)}, nil
	}
	select {
	case <-c.recovered:
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	if closed := c.amend(req); closed != nil {
		return &api.CloseStreamResponse{Stream: closed}, nil
	}
	return nil, status.Errorf(codes.NotFound, "no stream has epoch %s", names.Epoch(req.GetEpoch()))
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

		s.final = s.describe(store.MaxMissing)
		name, epoch, l := s.source.GetSwitch(), s.target.GetEpoch(), s.final.GetLedger()
		s.final.State, s.final.Closed, l.Exact = api.StreamState_STREAM_STATE_CLOSED, timestamppb.New(now), finalSent != nil && *finalSent == l.GetSent()
		if c.history != nil {
			c.history.Flush() // the file may be needed until its records are in the history
		}
		if err = errors.Join(err, s.ring.Close(), c.retireRingFile(s, l.GetCollected())); err != nil {
			c.log.Error("cannot release all of a stream", "switch", name, "error", err)
		}
		l.Unstored = c.storeLedger(s.final)

		c.mu.Lock()
		delete(c.open, epoch)
		c.keepClosed(s.final)
		c.pastOf(name).add(l)
		c.mu.Unlock()
		c.log.Info("stream closed", "switch", name, "epoch", names.Epoch(epoch), "exact", l.GetExact(),
			"sent", l.GetSent(), "collected", l.GetCollected(), "lost", l.GetLost(), "overrun", l.GetOverrun())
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
		delete(c.unsettled, c.closed[0].GetTarget().GetEpoch())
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
