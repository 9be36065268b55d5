package doctor

import (
	"fmt"
	"time"

	"github.com/ringtap/ringtap/internal/platform/nic"
	"github.com/ringtap/ringtap/internal/platform/units"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// Interval is how far apart the two statuses of Arrival should be.
const Interval = time.Second

// inFlight is how many records may be on their way without a cause for worry.
const inFlight = 2

// Collection is Arrival, after a look at the collector's history.
func (r *Report) Collection(before, after *api.GetStatusResponse) {
	if after.GetHistoryError() != "" {
		r.Add("history", Fault, "%s: make room or mend the disk, and the collector resumes", after.GetHistoryError())
	}
	r.Arrival(before, after)
}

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
		if s.GetSource().GetMirror() != "" {
			r.judgeMirror(s.GetLedger())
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
		r.Add("records", Warning, "no stream is open: %s", noStreamRemedy(after.GetMirrors()))
	}
	if only == nil {
		r.judgeListeners(after.GetMirrors())
	}
	paused := risesBetween(nil, after.GetDevice()).of(1, nic.Paused)
	if paused != "" {
		const warning = "the collector's port has paused the switch (%s): turn off what `collector doctor` finds of pause frames and PFC"
		r.Add("flow control", Warning, warning, paused)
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
		r.Add("records", Warning, "%s, %s lost on the way%s", figures, n(l.GetLost()), whereSomeWent(device))
	default:
		r.Add("records", OK, "%s", figures)
	}
}

const (
	noRoomRemedy  = "set the switch's max_rate, or raise the port's receive ring with `ethtool -G`"
	damagedRemedy = "check the cable, and that both ends have the same FEC"
)

// whereSomeWent ends a sentence on lost records, from what the device has counted since the collector started.
func whereSomeWent(device *api.Device) string {
	risen := risesBetween(nil, device)
	noRoom := risen.of(1, nic.NoRoom, nic.Discarded)
	damaged := risen.of(1, nic.Damaged)
	switch {
	case noRoom != "" && damaged != "":
		return fmt.Sprintf("; the collector's host has dropped frames (%s, %s): %s; %s", damaged, noRoom, damagedRemedy, noRoomRemedy)
	case noRoom != "":
		return fmt.Sprintf("; the collector's host has dropped frames (%s): %s", noRoom, noRoomRemedy)
	case damaged != "":
		return fmt.Sprintf("; frames have come damaged (%s): %s", damaged, damagedRemedy)
	}
	return ": look for discards at the switch's port and in `ethtool -S`, or set the switch's max_rate"
}

// whereTheyStop reads the counters that have risen, from the ring back to the wire.
func whereTheyStop(earlier, s *api.Stream, deviceEarlier, device *api.Device) string {
	risen := risesBetween(deviceEarlier, device)

	// A port counts other traffic's drops too. To explain why no record comes, a counter must have risen about as far as sent.
	least := (s.GetLedger().GetSent() - earlier.GetLedger().GetSent()) / 2
	noRoom := risen.of(least, nic.NoRoom)
	discarded := risen.of(least, nic.Discarded)
	damaged := risen.of(least, nic.Damaged)

	causes := s.GetLedger().GetCauses()
	causesEarlier := earlier.GetLedger().GetCauses()
	from := s.GetSource()
	to := s.GetTarget()
	reliable := from.GetTransport() == api.Transport_TRANSPORT_RC
	refusedRose := causes.GetRefused() > causesEarlier.GetRefused()

	switch {
	case causes.GetBadIcrc() > causesEarlier.GetBadIcrc() || risen.any(nic.BadICRC):
		return "they reach the collector with a bad ICRC: look for NAT or a bad link on the way, with `tcpdump -w - | collector verify -`"
	case risen.any(nic.OutOfSequence) || reliable && refusedRose:
		return "they reach the collector, which waits for a lost one: " +
			"let its NAKs reach the switch's telemetry port, and keep `controller run` running"
	case refusedRose || risen.any(nic.Refused):
		return fmt.Sprintf("they reach the collector, which refuses them: they must come from %s to %s (%s), so check next_hop_mac",
			from.GetAddress(), to.GetAddress(), to.GetMac())
	case noRoom != "":
		return fmt.Sprintf("they reach the collector's host, which has no room for them (%s): %s", noRoom, noRoomRemedy)
	case discarded != "":
		const remedy = "they must come from %s to queue pair %#x; if they do, set the switch's max_rate"
		return fmt.Sprintf("they reach %s, which discards them (%s): "+remedy,
			device.GetName(), discarded, from.GetAddress(), to.GetQp())
	case causes == nil && risen.any(nic.Arrived):
		return fmt.Sprintf("RoCE reaches %s, and none of it lands in this ring: compare `tcpdump` there with source %s and queue pair %#x",
			device.GetName(), from.GetAddress(), to.GetQp())
	case damaged != "":
		return fmt.Sprintf("they reach the collector's port damaged (%s): %s", damaged, damagedRemedy)
	case device.GetObstacle() != "":
		return fmt.Sprintf("they leave the switch and do not reach the %s engine; %s", device.GetEngine(), device.GetObstacle())
	}
	const remedy = "check telemetry's port, vlan and next_hop_mac, the cable, and any firewall"
	return fmt.Sprintf("they leave the switch and do not reach %s: %s", device.GetName(), remedy)
}
