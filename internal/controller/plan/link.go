package plan

import (
	"fmt"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// Only frames can show that a link works again. So a lane whose link is down gets its flows back
// from the standby for a trial, which ends as soon as a few frames have gone. Those may be lost.
const (
	firstTrialAfter = 4 * time.Second
	maxTrialAfter   = 32 * time.Second
	// A trial in which too few frames go lasts for one part in trialShare of the wait before it.
	trialShare = 16
)

// linkState says whether a lane's frames reach a collector that answers.
type linkState struct {
	down bool
	// wait is how long after since the next trial is due.
	since time.Time
	wait  time.Duration

	onTrial bool
	// sentBeforeTrial is the count of the lane's stream when the trial began.
	sentBeforeTrial uint64
	// switchSent is all that the switch had sent at the last pass.
	switchSent uint64
}

// OnTrial reports whether a lane is on trial. The sooner the next pass comes, the fewer records that can cost.
func (m *Memory) OnTrial() bool {
	for i := range m.lanes {
		if m.lanes[i].link.onTrial {
			return true
		}
	}
	return false
}

// watchLanes gives each lane's watchdog the collector's latest counts, and judges the links.
func (o *Observed) watchLanes(w Wanted) {
	lanes := w.Switch.Telemetry.ByNumber()
	for i := range o.Memory.lanes {
		number := uint64(i)
		lane, wanted := lanes[number]
		if !wanted {
			o.Memory.lanes[number].link = linkState{}
			continue
		}
		o.watchLane(number, o.Collectors[lane.Collector.Address])
	}
}

func (o *Observed) watchLane(number uint64, collector *Collector) {
	watchdog := &o.Memory.lanes[number].watchdog
	link := &o.Memory.lanes[number].link
	entry := o.Streams[number]
	stream := collector.Live(entry.Epoch())
	sent, _ := o.Sent(entry.Epoch(), stream.GetSource())
	if !collector.answers() {
		*link = linkState{} // whatever cut off its service may be what cut off its frames
		if !entry.reliable() {
			watchdog.excuse(sent)
		}
		return
	}
	if stream.GetState() != api.StreamState_STREAM_STATE_OPEN {
		link.onTrial = false
		return
	}
	if watchdog.observe(stream, entry.reliable(), collector.Answered) {
		*link = linkState{}
		return
	}

	// A new RC stream mends a stall that is not the link's fault.
	blamesLink := !entry.reliable() || stream.GetNewest() == 0
	if !link.down && blamesLink && watchdog.stalled(entry.Epoch()) {
		*link = linkState{down: true, since: o.now, wait: firstTrialAfter}
	}
	if !link.down {
		return
	}
	if number != config.StandbyLane {
		link.runTrials(o.Memory.Serving[number] == config.StandbyLane, sent, o.Counters.Totals.GetSent(), o.now)
	} else if o.now.Sub(link.since) >= link.wait {
		*link = linkState{} // the standby's trial is the next time that it is needed
		watchdog.excuse(sent)
	}
}

// runTrials ends a trial that has had its frames or its time, or starts one that is due while there is traffic.
func (l *linkState) runTrials(failedOver bool, sent, switchSent uint64, now time.Time) {
	hasTraffic := switchSent != l.switchSent
	l.switchSent = switchSent
	if l.onTrial {
		if sent >= l.sentBeforeTrial+stallFrames || now.Sub(l.since) >= l.wait/trialShare {
			l.onTrial = false
			l.since = now
			l.wait = min(2*l.wait, maxTrialAfter)
		}
		return
	}
	if failedOver && hasTraffic && now.Sub(l.since) >= l.wait {
		l.onTrial = true
		l.since = now
		l.sentBeforeTrial = sent
	}
}

// linkSteps report the links that are down.
func linkSteps(o *Observed, w Wanted) (steps []Step) {
	for number, lane := range w.Switch.Telemetry.InOrder() {
		if o.Memory.lanes[number].link.down {
			err := fmt.Errorf("collector %s answers, but the frames sent to it by port %d do not arrive: "+
				"check that link, and run `collector doctor` there", lane.Collector.Name, lane.Port)
			steps = append(steps, Step{"link to " + lane.Collector.Address, Fail{err}}) // once, however many lanes it has
		}
	}
	return steps
}
