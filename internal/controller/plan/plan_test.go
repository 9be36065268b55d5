package plan_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func refuseSteps(part string) func(plan.Step) bool {
	return func(step plan.Step) bool { return strings.Contains(step.ID, part) }
}

// Each row changes a switch that works, and lists the steps by which the next pass answers.
func TestSteps(t *testing.T) {
	replaceStream := []string{"lane 0: open", "lane 0: install", "close 00000001 at a"}
	firstInstall := []string{
		p4src.Forward, "lane 0: open", "lane 0: clone session", "lane 0: replies", "lane 0: install", p4src.Lanes, p4src.Watchlist,
	}
	for _, row := range []struct {
		name   string
		change func(*world)
		goal   plan.Goal
		want   []string
	}{
		{"nothing has changed", func(*world) {}, plan.Apply, nil},
		{"a new controller adopts the stream", (*world).restartController, plan.Apply, nil},
		{"a new DSCP", func(w *world) { w.config.Telemetry.DSCP++ }, plan.Apply, replaceStream},
		{"a new rule", func(w *world) { w.config.Watch[0].Version = 4 }, plan.Apply, []string{p4src.Watchlist}},
		{"a new rule waits for a full pass", func(w *world) { w.config.Watch[0].Version = 4 }, plan.Maintain, nil},
		{"the collector forgot the stream", func(w *world) { clear(w.collectors["a"].streams) }, plan.Maintain, replaceStream},
		{
			"the stream failed",
			func(w *world) {
				w.collectors["a"].streams[1].State = api.StreamState_STREAM_STATE_FAILED
				w.collectors["a"].streams[1].Error = "the queue pair is in the error state"
			},
			plan.Maintain, replaceStream,
		},
		{"the collector is down", func(w *world) { w.collectors["a"].down = true }, plan.Apply, []string{"lane 0: no answer (failed)"}},
		{"the switch restarted", (*world).restartSwitch, plan.Apply, append(firstInstall, "close 00000001 at a")},
		{
			"a second collector",
			func(w *world) { w.config.Telemetry.Lanes = append(w.config.Telemetry.Lanes, lane("b", 11)) },
			plan.Apply,
			[]string{"lane 1: open", "lane 1: clone session", "lane 1: replies", "lane 1: install", p4src.Lanes, p4src.Watchlist},
		},
		{
			"a new clone session is made before the old one goes",
			func(w *world) { w.config.Telemetry.CloneSession = 20 },
			plan.Apply,
			[]string{"clone session 20", p4src.Lanes, "delete clone session 100"},
		},
		{
			"the old stream stays when the new one cannot be opened",
			func(w *world) {
				w.config.Telemetry.DSCP++
				w.refuse = refuseSteps("open")
			},
			plan.Apply,
			[]string{"lane 0: open (failed)"},
		},
		{
			"a stream that cannot be installed is closed",
			func(w *world) {
				w.config.Telemetry.DSCP++
				w.refuse = refuseSteps("install")
			},
			plan.Apply,
			[]string{"lane 0: open", "lane 0: install (failed)", "close 00000002 at a"},
		},
		{
			"withdraw",
			func(*world) {},
			plan.Withdraw,
			[]string{"stop watching", p4src.Lanes, "drop streams", p4src.Replies, "delete clone session 100", "close 00000001 at a"},
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld(t)
			w.config.Telemetry.CloneSession = 100
			got := w.pass(plan.Apply)
			if !slices.Equal(got, firstInstall) {
				t.Fatalf("the first pass made %q", got)
			}
			w.send(10)
			row.change(w)
			got = w.pass(row.goal)
			if !slices.Equal(got, row.want) {
				t.Errorf("got  %q\nwant %q", got, row.want)
			}
		})
	}
}

func TestTheStandbyTakesOverAndGivesBack(t *testing.T) {
	w := newWorld(t)
	w.addStandby()
	w.pass(plan.Apply)
	w.collectors["a"].down = true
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

	w.collectors["a"].down = false
	w.pass(plan.Maintain)
	w.send(7)
	if w.sent[1] != 7 || w.sent[2] != 5 {
		t.Errorf("with the collector back, the streams got %v", w.sent)
	}
}

func TestAStalledStreamIsReplacedEverMoreSlowly(t *testing.T) {
	const passesInAMinute = 240
	w := newWorld(t)
	w.config.Telemetry.Transport = roce.RC
	w.collectors["a"].cutOff = true
	for range passesInAMinute {
		w.pass(plan.Apply)
		w.send(10)
	}
	if w.lastEpoch < 5 || w.lastEpoch > 10 {
		t.Errorf("%d streams were opened in a minute", w.lastEpoch)
	}
}

// Whatever happens, a stream is closed with its true count or with none. Once all
// is well again, the passes settle, and leave one stream for each lane.
func TestRandomFaults(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t)
		w.addStandby()
		faults := []func(){
			func() {},
			func() { w.config.Telemetry.DSCP = uint8(random.IntN(64)) },
			func() { w.config.Telemetry.Lanes = []config.Lane{lane("a", 10), lane("b", 11)}[:1+random.IntN(2)] },
			func() { w.collectors["a"].down = !w.collectors["a"].down },
			func() { clear(w.collectors["a"].streams) },
			w.restartSwitch,
		}
		w.refuse = func(plan.Step) bool { return random.IntN(20) == 0 }
		for range 30 {
			faults[random.IntN(len(faults))]()
			w.send(random.Uint64N(100))
			w.pass(plan.Apply)
		}

		w.refuse = nil
		w.collectors["a"].down = false
		w.pass(plan.Apply)
		changes := w.pass(plan.Apply)
		if changes != nil {
			t.Errorf("seed %d: a second pass still makes %q", seed, changes)
		}
		var open int
		for _, c := range w.collectors {
			open += len(c.streams)
		}
		if open != len(w.config.Telemetry.Lanes)+1 {
			t.Errorf("seed %d: %d streams are open", seed, open)
		}
		for epoch, count := range w.closed {
			if count != nil && *count != w.sent[epoch] {
				t.Errorf("seed %d: stream %d was sent %d, and closed with %d", seed, epoch, w.sent[epoch], *count)
			}
		}
	}
}
