package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func refuseSteps(part string) func(plan.Step) bool {
	return func(step plan.Step) bool { return strings.Contains(step.ID, part) }
}

// Each row changes a switch that works, and lists the steps by which the next pass answers.
func TestSteps(t *testing.T) {
	replaceStream := []string{"lane 0: open", "lane 0: notes", "lane 0: install", "close 00000001 at a:1", "forget 00000001"}
	firstInstall := []string{
		p4src.Forward, "lane 0: open", "lane 0: notes", "lane 0: replies", "lane 0: clone session", "lane 0: install",
		p4src.Lanes, p4src.Watchlist,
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
		{"the collector forgot the stream", func(w *world) { clear(w.collectors[a].streams) }, plan.Maintain, replaceStream},
		{
			"the stream failed",
			func(w *world) {
				w.collectors[a].streams[1].State = api.StreamState_STREAM_STATE_FAILED
				w.collectors[a].streams[1].Error = "the queue pair is in the error state"
			},
			plan.Maintain, replaceStream,
		},
		{"the collector is down", func(w *world) { w.collectors[a].down = true }, plan.Apply, []string{"no answer from a:1 (failed)"}},
		{"the switch restarted", (*world).restartSwitch, plan.Apply, append(firstInstall, "close 00000001 at a:1")},
		{
			"a second collector",
			func(w *world) { w.config.Telemetry.Lanes = append(w.config.Telemetry.Lanes, lane("b", 11)) },
			plan.Apply,
			[]string{
				"lane 1: open", "lane 1: notes", "lane 1: replies", "lane 1: clone session", "lane 1: install",
				p4src.Lanes, p4src.Watchlist,
			},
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
			[]string{"lane 0: open", "lane 0: no stream (failed)"},
		},
		{
			"a stream that cannot be installed is closed",
			func(w *world) {
				w.config.Telemetry.DSCP++
				w.refuse = refuseSteps("install")
			},
			plan.Apply,
			[]string{"lane 0: open", "lane 0: notes", "lane 0: install (failed)", "close 00000002 at a:1", "forget 00000002"},
		},
		{
			"withdraw",
			func(*world) {},
			plan.Withdraw,
			[]string{
				"stop watching", p4src.Lanes, "drop streams", p4src.Replies, "delete clone session 100",
				"close 00000001 at a:1", "forget 00000001",
			},
		},
		{"a new name", func(w *world) { w.config.Name = "core" }, plan.Apply, replaceStream},
		{
			"a stream without a note is adopted, and gets one",
			func(w *world) {
				w.restartController()
				w.dropNotes()
			},
			plan.Apply,
			[]string{"adopt"},
		},
		{
			"no stream is opened while the clone session is taken",
			func(w *world) {
				w.config.Telemetry.DSCP++
				w.refuse = refuseSteps("check")
			},
			plan.Apply,
			[]string{"lane 0: check (failed)"},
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
