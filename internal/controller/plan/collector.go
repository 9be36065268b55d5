package plan

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// downAfter is how long a collector may fail to answer before a standby takes its flows.
	downAfter = 600 * time.Millisecond

	// forgetAfter is how long a collector that has left the config may fail to answer before its streams are given up.
	forgetAfter = time.Minute
)

// Collector is what one collector last said about the switch. It lasts from pass to pass.
type Collector struct {
	// Streams holds, by epoch, the switch's streams that are open or wait for their final counts.
	Streams map[uint32]*api.Stream
	// Err is why the last relay failed, or nil.
	Err error
	// Answered is when a relay last succeeded.
	Answered time.Time
}

// Learn takes the collector's list of streams. A stream that has left the list ended with a collector
// that keeps nothing on disk. It is kept here as closed, so that CloseStream can give its ledger back.
func (c *Collector) Learn(streams []*api.Stream, now time.Time) {
	for _, old := range c.Streams {
		old.State = api.StreamState_STREAM_STATE_CLOSED
		if old.GetClosed() == nil {
			old.Closed = timestamppb.New(c.Answered)
		}
	}
	for _, stream := range streams {
		c.add(stream)
	}
	c.Answered = now
}

func (c *Collector) add(stream *api.Stream) {
	if c.Streams == nil {
		c.Streams = map[uint32]*api.Stream{}
	}
	c.Streams[stream.GetTarget().GetEpoch()] = stream
}

// Live returns a stream that has a ring at the collector, or nil.
func (c *Collector) Live(epoch uint32) *api.Stream {
	stream := c.Streams[epoch]
	if stream.GetState() == api.StreamState_STREAM_STATE_CLOSED {
		return nil
	}
	return stream
}

// Counts returns, by epoch, what the switch has sent in each stream that it writes to this collector.
func (c *Collector) Counts(s *Switch) map[uint32]uint64 {
	counts := map[uint32]uint64{}
	for epoch, stream := range c.Streams {
		sent, known := s.Counters.Sent(stream.GetSource())
		if known && s.Streams.has(epoch) {
			counts[epoch] = sent
		}
	}
	return counts
}

// MayForget reports whether a collector that has left the config need not be called any more.
func (c *Collector) MayForget(now time.Time) bool {
	return len(c.Streams) == 0 || now.Sub(c.Answered) > forgetAfter
}

func (c *Collector) down(now time.Time) bool {
	return c.Err != nil && now.Sub(c.Answered) > downAfter
}
