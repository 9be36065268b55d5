package collector

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringtap/ringtap/internal/platform/metrics"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// totals is the sum of a switch's ledgers since this collector started.
type totals struct {
	sent, collected, lost, overrun, pending, unstored, inexact uint64
	causes                                                     map[string]uint64 // empty behind a NIC
	open, failed                                               uint64
	fill                                                       float64
}

func (t *totals) add(l *api.Ledger) {
	t.sent, t.collected, t.lost, t.overrun = t.sent+l.GetSent(), t.collected+l.GetCollected(), t.lost+l.GetLost(), t.overrun+l.GetOverrun()
	if t.pending, t.unstored = t.pending+l.GetPending(), t.unstored+l.GetUnstored(); !l.GetExact() {
		t.inexact++
	}
	if c := l.GetCauses(); c != nil {
		t.causes = map[string]uint64{
			"bad_icrc": t.causes["bad_icrc"] + c.GetBadIcrc(), "duplicate": t.causes["duplicate"] + c.GetDuplicate(),
			"reordered": t.causes["reordered"] + c.GetReordered(), "refused": t.causes["refused"] + c.GetRefused(),
		}
	}
}

// pastOf returns the totals of a switch's closed streams. The caller holds mu.
func (c *Collector) pastOf(name string) *totals {
	if c.past[name] == nil {
		c.past[name] = new(totals)
	}
	return c.past[name]
}

// sumUp takes the closed and the open streams at one moment, so that none counts twice.
func (c *Collector) sumUp() map[string]*totals {
	all := map[string]*totals{}
	c.mu.Lock()
	open := c.openLocked()
	for name, t := range c.past {
		all[name] = new(*t)
	}
	c.mu.Unlock()
	for _, stream := range open {
		s := c.describe(stream, 0)
		name, l := s.GetSource().GetSwitch(), s.GetLedger()
		if all[name] == nil {
			all[name] = new(totals)
		}
		t := all[name]
		if t.add(l); s.GetState() == api.StreamState_STREAM_STATE_FAILED {
			t.failed++
		} else {
			t.open++
		}
		unread := s.GetNewest() - min(s.GetNewest(), l.GetSent()-l.GetPending())
		t.fill = max(t.fill, min(float64(unread)/float64(s.GetTarget().GetSlots()), 1))
	}
	return all
}

// Metrics returns the collector's metrics. docs/operations.md lists them.
func (c *Collector) Metrics() prometheus.Collector {
	return metrics.Func(func(m metrics.Sink) {
		for name, t := range c.sumUp() {
			m.Counter("records_sent_total", "Records that the switch has sent.", t.sent, "switch", name)
			m.Counter("records_collected_total", "Records that were read whole.", t.collected, "switch", name)
			m.Counter("records_lost_total", "Records that never reached the ring.", t.lost, "switch", name)
			m.Counter("records_overrun_total", "Records that were written over before they were read.", t.overrun, "switch", name)
			m.Counter("records_unstored_total", "Collected records that the history could not take.", t.unstored, "switch", name)
			m.Gauge("records_pending", "Records that are unread or may still arrive.", float64(t.pending), "switch", name)
			m.Counter("streams_inexact_total", "Streams that closed without an exact ledger.", t.inexact, "switch", name)
			m.Gauge("streams", "Streams that have a ring.", float64(t.open), "switch", name, "state", "open")
			m.Gauge("streams", "Streams that have a ring.", float64(t.failed), "switch", name, "state", "failed")
			m.Gauge("ring_fill_ratio", "The unread share of the switch's fullest ring.", t.fill, "switch", name)
			for cause, n := range t.causes {
				m.Counter("odd_frames_total", "Frames that a software engine found out of the ordinary.", n, "switch", name, "cause", cause)
			}
		}
		status := c.Status(0)
		for _, s := range status.GetSwitches() {
			if n, name := s.GetCounters(), s.GetName(); n != nil {
				m.Counter("switch_matched_total", "Packets that the switch's watchlist chose.", n.GetMatched(), "switch", name)
				m.Counter("switch_cloned_total", "Clones that reached the switch's egress.", n.GetCloned(), "switch", name)
				// A gauge: while clones are inside the switch, it can go down again.
				m.Gauge("switch_dropped", "Clones that the switch did not send, as under its rate cap.", float64(n.GetCloned()-min(n.GetCloned(), n.GetSent())), "switch", name)
				m.Gauge("switch_relayed_timestamp_seconds", "When a controller last relayed the switch's counters.", float64(s.GetRelayed().GetSeconds()), "switch", name)
			}
		}
		for name, n := range status.GetDevice().GetCounters() {
			m.Counter("device_events_total", "What the NIC or the software engine counts for all streams.", n, "engine", status.GetDevice().GetEngine(), "counter", name)
		}
		m.Flag("history_failing", "1 while the history cannot be written.", status.GetHistoryError() != "")
	})
}
