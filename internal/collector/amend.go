package collector

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/collector/message"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// A switch goes on sending to a stream whose collector has stopped. When the
// controller brings its final count to the next collector, that gap is booked.

// checkSeen reports whether a stream that comes from outside this process makes sense.
func checkSeen(s *api.Stream) error {
	l := s.GetLedger()
	if max(l.GetSent(), l.GetCollected(), l.GetLost(), l.GetOverrun(), l.GetPending()) > maxCount ||
		l.GetSent() != l.GetCollected()+l.GetLost()+l.GetOverrun()+l.GetPending() {
		return errors.New("its ledger does not add up")
	}
	return names.Check(s.GetSource().GetSwitch())
}

func (c *Collector) keepUnsettled(s *api.Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noteSwitch(s.GetSource().GetSwitch())
	c.keepClosed(s)
	// Without the switch's end of it, no controller could tell its count.
	if s.GetSource().GetQp() != 0 {
		c.unsettled[s.GetTarget().GetEpoch()] = true
	}
}

func (c *Collector) unsettledStreams() (streams []*api.Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := 0; i < len(c.closed) && len(streams) < len(c.unsettled); i++ {
		if c.unsettled[c.closed[i].GetTarget().GetEpoch()] {
			streams = append(streams, c.closed[i])
		}
	}
	return streams
}

// amend returns a closed stream, with its gap booked if that was still to do. It
// is nil if neither this collector nor the caller knows the stream.
func (c *Collector) amend(req *api.CloseStreamRequest) *api.Stream {
	epoch := req.GetEpoch()
	c.mu.Lock()
	known := c.findClosed(epoch)
	// Recovery may have found a stream in the records alone, without its source.
	pending := c.unsettled[epoch] || req.GetLastSeen() != nil && (known == nil || known.GetSource().GetQp() == 0)
	if delete(c.unsettled, epoch); !pending {
		c.mu.Unlock()
		return known
	}
	s := proto.CloneOf(req.GetLastSeen())
	if known != nil {
		s = proto.CloneOf(known)
		if seen := req.GetLastSeen(); seen != nil {
			s.Source, s.Target, s.Buffer = seen.GetSource(), seen.GetTarget(), seen.GetBuffer()
		}
	}
	l := message.ToLedger(s.GetLedger())
	settled, now := l.Sent-l.Pending, time.Now()
	gap := store.Batch{Switch: s.GetSource().GetSwitch(), Epoch: epoch, First: max(l.Sent, req.GetFinalSent()), Clock: store.Clock{Wall: now.UnixNano()}}
	if gap.Gap.Lost = gap.First - settled; s.GetClosed() != nil {
		gap.GapStart = s.GetClosed().AsTime().UnixNano()
	}
	l.Add(&gap)
	unstored, causes := s.GetLedger().GetUnstored(), s.GetLedger().GetCauses()
	s.Ledger, s.State, s.Closed, s.Error = message.FromLedger(&l), api.StreamState_STREAM_STATE_CLOSED, timestamppb.New(now), endedWithCollector
	s.Ledger.Unstored, s.Ledger.Causes = unstored, causes
	c.closed = slices.DeleteFunc(c.closed, func(other *api.Stream) bool { return other == known })
	c.noteSwitch(gap.Switch)
	c.keepClosed(s)
	c.pastOf(gap.Switch).add(&api.Ledger{Sent: gap.Gap.Lost, Lost: gap.Gap.Lost})
	c.mu.Unlock()

	if c.history != nil && gap.Gap.Lost > 0 {
		c.history.Append(&gap)
	}
	c.storeLedger(s)
	c.log.Warn("booked what was sent while the collector was down", "switch", gap.Switch, "epoch", names.Epoch(epoch), "lost", gap.Gap.Lost)
	return s
}

// storeLedger keeps a closed stream's books in the history, and returns how many of its records that lacks.
func (c *Collector) storeLedger(s *api.Stream) (unstored uint64) {
	if c.history == nil {
		return 0
	}
	last := store.ClosedStream{
		Switch: s.GetSource().GetSwitch(), Epoch: s.GetTarget().GetEpoch(), Opened: s.GetOpened().AsTime(), Closed: s.GetClosed().AsTime(),
		Exact: s.GetLedger().GetExact(), Ledger: message.ToLedger(s.GetLedger()), Unstored: s.GetLedger().GetUnstored(),
	}
	c.history.CloseStream(&last)
	return last.Unstored
}
