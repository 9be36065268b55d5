package doctor

import (
	"fmt"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// Interval is how far apart the two statuses of Arrival should be.
const Interval = time.Second

// inFlight is how many records may be on their way without a cause for worry.
const inFlight = 2

// Arrival compares what each open stream sent with what came, over all time and
// between two statuses of its collector. It looks at r.Switch alone, if that is set.
func (r *Report) Arrival(before, after *api.GetStatusResponse) {
	only := r.Switch
	defer func() { r.Switch = only }()
	count := len(r.Checks)
	for _, s := range after.GetStreams() {
		r.Switch = new(s.GetSource().GetSwitch())
		if s.GetState() == api.StreamState_STREAM_STATE_CLOSED || only != nil && *only != *r.Switch {
			continue
		}
		var earlier *api.Stream
		for _, e := range before.GetStreams() {
			if e.GetTarget().GetEpoch() == s.GetTarget().GetEpoch() {
				earlier = e
			}
		}
		r.judgeStream(earlier, s, before.GetDevice(), after.GetDevice())
	}

	r.Switch = only
	if len(r.Checks) == count {
		r.Add("records", Warning, "no stream is open: run `controller apply`")
	}
}

func (r *Report) judgeStream(earlier, s *api.Stream, deviceEarlier, device *api.Device) {
	l := s.GetLedger()
	n := units.Count
	figures := fmt.Sprintf("%s sent, %s collected", n(l.GetSent()), n(l.GetCollected()))
	lane := s.GetSource().GetLane()
	if lane > 0 {
		figures += fmt.Sprint(" in lane ", lane)
	}
	moved := earlier != nil && l.GetSent() > earlier.GetLedger().GetSent()+inFlight
	switch {
	case s.GetState() == api.StreamState_STREAM_STATE_FAILED:
		r.Add("records", Fault, "%s; %s: run `controller apply` for a new stream", figures, s.GetError())
	case moved && s.GetNewest() == earlier.GetNewest():
		r.Add("records", Fault, "%s; %s", figures, whereTheyStop(earlier, s, deviceEarlier, device))
	case l.GetSent() > 0 && s.GetNewest() == 0:
		r.Add("records", Fault, "%s; %s", figures, whereTheyStop(nil, s, nil, device))
	case l.GetOverrun() > 0:
		r.Add("records", Warning, "%s, %s overrun; the reader falls behind: raise --ring, --readers or the switch's lanes",
			figures, n(l.GetOverrun()))
	case l.GetLost() > 0:
		r.Add("records", Warning, "%s, %s lost on the way: look for discards in `ethtool -S`, or set the switch's max_rate",
			figures, n(l.GetLost()))
	default:
		r.Add("records", OK, "%s", figures)
	}
}

// whereTheyStop reads the counters that have risen, from the ring back to the wire.
func whereTheyStop(earlier, s *api.Stream, deviceEarlier, device *api.Device) string {
	rose := func(names ...string) bool {
		for _, name := range names {
			if device.GetCounters()[name] > deviceEarlier.GetCounters()[name] {
				return true
			}
		}
		return false
	}
	causes := s.GetLedger().GetCauses()
	causesEarlier := earlier.GetLedger().GetCauses()
	from := s.GetSource()
	to := s.GetTarget()
	reliable := from.GetTransport() == api.Transport_TRANSPORT_RC
	refusedRose := causes.GetRefused() > causesEarlier.GetRefused()

	switch {
	case causes.GetBadIcrc() > causesEarlier.GetBadIcrc() || rose("rx_icrc_encapsulated"):
		return "they reach the collector with a bad ICRC: look for NAT or a bad link on the way, with `tcpdump -w - | collector verify -`"
	case rose("out_of_sequence", "out_of_seq_request") || reliable && refusedRose:
		return "they reach the collector, which waits for a lost one: " +
			"let its NAKs reach the switch's telemetry port, and keep `controller run` running"
	case refusedRose || rose("unknown_qp", "malformed"):
		return fmt.Sprintf("they reach the collector, which refuses them: they must come from %s to %s (%s), so check next_hop_mac",
			from.GetAddress(), to.GetAddress(), to.GetMac())
	case rose("socket_dropped", "out_of_buffer"):
		return "they reach the collector's host, which has no room for them: set the switch's max_rate"
	case causes == nil && rose("rcvd_pkts", "rx_write_requests"):
		return fmt.Sprintf("RoCE reaches %s, and none of it lands in this ring: compare `tcpdump` there with source %s and queue pair %#x",
			device.GetName(), from.GetAddress(), to.GetQp())
	}
	const remedy = "check telemetry's port, vlan and next_hop_mac, the cable, and any firewall"
	return fmt.Sprintf("they leave the switch and do not reach %s: %s", device.GetName(), remedy)
}
