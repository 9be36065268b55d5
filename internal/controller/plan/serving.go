package plan

import (
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// firstStreamWait is how long the tap waits for a lane's first stream, so that its first packets are not dropped or sent to the standby.
const firstStreamWait = time.Second

// Serving says, for each lane, which lane takes its flows: itself, or the standby.
type Serving [config.MaxSpread]uint64

// FailedOver reports whether the standby takes any lane's flows.
func (s Serving) FailedOver() bool { return slices.Contains(s[:], config.StandbyLane) }

func chooseServing(o *Observed, t *config.Telemetry) (serving Serving) {
	standbyWorks := t.Standby != nil && laneWorks(o, config.StandbyLane, *t.Standby)
	for i, lane := range t.Lanes {
		serving[i] = uint64(i)
		if standbyWorks && !laneWorks(o, uint64(i), lane) {
			serving[i] = config.StandbyLane
		}
	}
	return serving
}

// laneWorks reports whether a lane's records are being collected. While a lane moves to another collector, that may be the former one.
func laneWorks(o *Observed, number uint64, lane config.Lane) bool {
	epoch := o.Streams[number].Epoch()
	collector := o.Collectors[lane.Collector.Address]
	if !collector.holds(epoch) && o.holder(epoch) != "" {
		collector = o.Collectors[o.holder(epoch)]
	}
	isOpen := collector.Streams[epoch].GetState() == api.StreamState_STREAM_STATE_OPEN
	return isOpen && !collector.down(o.now) && !o.Memory.lanes[number].link.down
}

func servingSteps(o *Observed, w Wanted) []Step {
	serving := chooseServing(o, &w.Switch.Telemetry)
	if serving == o.Memory.Serving || o.awaitsFirstStream() {
		return nil
	}
	return []Step{{"serving", ChangeServing{From: o.Memory.Serving, To: serving}}}
}

// routes returns where the lanes table should send each lane's flows.
// A lane with no stream has no clone session either, so nothing would count its packets. They go to a lane that has one.
func (o *Observed) routes(w Wanted) Serving {
	routes := o.Memory.Serving
	for i := range w.Switch.Telemetry.Lanes {
		if o.Memory.lanes[i].link.onTrial {
			routes[i] = uint64(i)
		}
		if !o.hasStream(routes[i], w) {
			routes[i] = o.firstLaneWithStream(w, routes[i])
		}
	}
	return routes
}

// hasStream reports whether a lane has an entry, or would have but for a dry run.
func (o *Observed) hasStream(lane uint64, w Wanted) bool {
	_, installed := o.Streams[lane]
	_, opened := o.opened[lane]
	return installed || opened && w.DryRun
}

func (o *Observed) firstLaneWithStream(w Wanted, otherwise uint64) uint64 {
	for number := range w.Switch.Telemetry.InOrder() {
		if o.hasStream(number, w) {
			return number
		}
	}
	return otherwise
}

func (o *Observed) awaitsFirstStream() bool {
	for number, lane := range o.Memory.lanes {
		_, installed := o.Streams[uint64(number)]
		if !installed && lane.opening.pending() && o.now.Sub(lane.opening.started) < firstStreamWait {
			return true
		}
	}
	return false
}
