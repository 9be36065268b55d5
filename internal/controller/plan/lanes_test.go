package plan_test

import (
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/p4src"
)

// route follows each bucket through the switch's tables, to the epoch of its stream and the port that it leaves by.
func (w *world) route() (epochs [p4src.Buckets]uint32, ports [p4src.Buckets]uint16) {
	for _, e := range w.tables[p4src.Lanes] {
		buckets, named := e.Match["bucket"]
		low, high := buckets.Value.Uint(), buckets.High.Uint()
		if !named {
			high = p4src.Buckets - 1
		}
		for bucket := low; bucket <= high; bucket++ {
			epochs[bucket] = w.streams()[e.Params["lane"].Uint()].Epoch()
			ports[bucket] = w.sessions[uint32(e.Params["session"].Uint())]
		}
	}
	return epochs, ports
}

func TestMoreLanesLeaveEachFlowAtItsCollector(t *testing.T) {
	w := newWorld(t)
	w.setLanes(1, lane("a", 10), lane("b", 11))
	w.pass(plan.Apply)
	firstEpochs, firstPorts := w.route()
	for _, each := range []int{4, 3, 2, 1} {
		w.setLanes(each, lane("a", 10), lane("b", 11))
		w.pass(plan.Apply)
		epochs, ports := w.route()
		buckets := map[uint32]int{}
		for _, epoch := range epochs {
			buckets[epoch]++
		}
		for epoch, count := range buckets {
			if epoch == 0 || count < p4src.Buckets/(2*each) {
				t.Errorf("with %d lanes each, stream %d has %d buckets", each, epoch, count)
			}
		}
		keepsStreams := slices.Contains(epochs[:], firstEpochs[0]) && slices.Contains(epochs[:], firstEpochs[p4src.Buckets-1])
		if ports != firstPorts || len(buckets) != 2*each || !keepsStreams {
			t.Errorf("with %d lanes each, the buckets go to the streams %v by the ports %v", each, epochs, ports)
		}
	}
	testkit.Says(t, w.config.Telemetry.SetLanesEach(5), "more than the 8 lanes of a switch: use at most 4 each")
}
