package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/roce"
)

func TestTheStandbyTakesOverAndGivesBack(t *testing.T) {
	w := newWorld(t)
	w.addStandby()
	w.pass(plan.Apply)
	w.collectors[a].down = true
	w.pass(plan.Maintain)
	if w.memory.Serving.FailedOver() {
		t.Error("one missed answer moved the flows")
	}
	w.pass(plan.Maintain)
	w.pass(plan.Maintain)
	w.send(5)
	if w.sent[1] != 0 || w.sent[2] != 5 {
		t.Errorf("with the collector down, the streams got %v", w.sent)
	}

	w.collectors[a].down = false
	w.pass(plan.Maintain)
	w.send(7)
	if w.sent[1] != 7 || w.sent[2] != 5 {
		t.Errorf("with the collector back, the streams got %v", w.sent)
	}
}

func TestACollectorThatHangsInOpenStreamHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	w.addStandby()
	w.collectors[a].hangs = true
	w.runFor(1500*time.Millisecond, 0)
	w.send(5)
	if w.lastEpoch != 2 || w.sent[2] != 5 {
		t.Errorf("%d streams were opened, and got %v", w.lastEpoch, w.sent)
	}

	w.collectors[a].hangs = false
	w.pass(plan.Maintain)
	w.send(7)
	if w.sent[1] != 7 || len(w.closed) != 0 {
		t.Errorf("once the call had returned, the streams got %v, and %v closed", w.sent, w.closed)
	}
}

func TestALaneWithNoStreamLendsItsFlowsToAnother(t *testing.T) {
	w := newWorld(t)
	w.config.Telemetry.Lanes = append(w.config.Telemetry.Lanes, lane("b", 11))
	w.collectors[a].down = true
	w.runFor(time.Second, 0)
	w.send(5)
	if w.sent[1] != 2*5 {
		t.Errorf("with one of two collectors down from the start, the streams got %v", w.sent)
	}

	w.collectors[a].down = false
	w.pass(plan.Maintain)
	w.send(7)
	if w.sent[1] != 2*5+7 || w.sent[2] != 7 {
		t.Errorf("with both up, the streams got %v", w.sent)
	}
}

func TestAMoveToACollectorThatIsDownKeepsTheOldPort(t *testing.T) {
	w := newWorld(t)
	w.pass(plan.Apply)
	w.collectors[b].down = true
	w.config.Telemetry.Lanes[0] = lane("b", 11)
	w.runFor(time.Second, 0)
	if w.sessions[config.DefaultCloneSession] != 10 {
		t.Errorf("the switch still writes to the old collector, and its clone sessions are %v", w.sessions)
	}

	w.collectors[b].down = false
	w.pass(plan.Maintain)
	if w.sessions[config.DefaultCloneSession] != 11 {
		t.Errorf("after the move, the clone sessions are %v", w.sessions)
	}
}

func TestASlowFirstStreamKeepsItsFlows(t *testing.T) {
	w := newWorld(t)
	w.addStandby()
	w.collectors[a].hangs = true
	w.runFor(500*time.Millisecond, 5)
	w.collectors[a].hangs = false
	w.pass(plan.Apply)
	w.send(7)
	if w.sent[1] != 7 || w.sent[2] != 0 {
		t.Errorf("the streams got %v", w.sent)
	}
}

func TestTheStandbyTakesOverWhenOnlyTheLinkFails(t *testing.T) {
	const standbyEpoch = 2
	for _, transport := range []roce.Transport{roce.UC, roce.RC} {
		t.Run(transport.String(), func(t *testing.T) {
			w := newWorld(t)
			w.config.Telemetry.Transport = transport
			w.addStandby()
			w.runFor(time.Second, 10)
			w.collectors[a].cutOff = true
			w.runFor(2*time.Second, 10)
			if w.sent[standbyEpoch] == 0 {
				t.Fatal("the standby has no flows after 2 s")
			}
			changes := w.pass(plan.Maintain)
			if !slices.Contains(changes, "link to "+a+" (failed)") {
				t.Errorf("a pass does not report the link: %q", changes)
			}

			// Trials come after 4, 8, 16 and 32 s, and each costs the packets of one pass.
			before := w.sent[standbyEpoch]
			w.runFor(70*time.Second, 10)
			lost := uint64(70*time.Second/passInterval)*10 - (w.sent[standbyEpoch] - before)
			if lost != 4*10 {
				t.Errorf("the trials cost %d packets", lost)
			}

			w.collectors[a].cutOff = false
			w.runFor(35*time.Second, 10)
			if w.memory.Serving.FailedOver() {
				t.Error("the flows did not come back")
			}
		})
	}
}

func TestTheLastFramesOfABurstMayBeLost(t *testing.T) {
	w := newWorld(t)
	w.addStandby()
	w.pass(plan.Apply)
	w.send(100)
	w.collectors[a].streams[1].Newest -= 20
	w.runFor(5*time.Second, 0)
	if w.memory.Serving.FailedOver() || w.lastEpoch != 2 {
		t.Errorf("the lanes are served by %v, and %d streams were opened", w.memory.Serving, w.lastEpoch)
	}
}

func TestFramesSentWhileACollectorWasDownDoNotBlameItsLink(t *testing.T) {
	w := newWorld(t)
	w.runFor(time.Second, 10)
	w.pass(plan.Apply)
	w.collectors[a].down = true
	w.send(100)
	w.runFor(time.Second, 0)
	w.collectors[a].down = false
	w.runFor(2*time.Second, 0)
	changes := w.pass(plan.Apply)
	if changes != nil {
		t.Errorf("with the collector back and no traffic, a pass reports %q", changes)
	}
}

func TestAStreamThatBringsNothingIsReplacedEverMoreSlowly(t *testing.T) {
	for _, transport := range []roce.Transport{roce.UC, roce.RC} {
		w := newWorld(t)
		w.config.Telemetry.Transport = transport
		w.collectors[a].cutOff = true
		w.runFor(time.Minute, 10)
		if w.lastEpoch < 5 || w.lastEpoch > 10 {
			t.Errorf("%v: %d streams were opened in a minute", transport, w.lastEpoch)
		}
	}
}

func TestAStreamThatCannotBeInstalledIsTriedEverMoreSlowly(t *testing.T) {
	w := newWorld(t)
	w.refuse = refuseSteps("install")
	w.runFor(time.Minute, 0)
	if w.lastEpoch < 5 || w.lastEpoch > 10 {
		t.Errorf("%d streams were opened in a minute", w.lastEpoch)
	}
	changes := w.pass(plan.Maintain)
	if !slices.Equal(changes, []string{"lane 0: no stream (failed)"}) {
		t.Errorf("while it waits, a pass reports %q", changes)
	}
}

func TestANewConfigGivesALinkAFreshStart(t *testing.T) {
	w := newWorld(t)
	w.addStandby()
	w.collectors[a].cutOff = true
	w.runFor(2*time.Second, 10)
	w.collectors[a].cutOff = false
	w.config.Telemetry.Lanes[0].NextHop = roce.MAC{2, 0, 0, 0, 0, 9}
	w.pass(plan.Apply)
	if w.memory.Serving.FailedOver() {
		t.Error("the mended lane waits for a trial")
	}
}
