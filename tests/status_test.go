package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestStatusHasARateAndCallsADeadSwitchStale(t *testing.T) {
	h, config := newHost(t), testkit.Root("examples", "loopback.yaml")
	h.serve("collector", "serve")
	softSwitch, _ := h.serve("softswitch", "--generate", "--rate", "2k")
	h.start("controller", "run", "--config", config)
	type activity struct {
		Rate  uint64 `json:"records_per_second"`
		Stale bool
	}
	await := func(what string, wanted func(activity) bool, command ...string) {
		testkit.Eventually(t, func() error {
			r := h.try(command[0], append(command[1:], "--json")...)
			switches := decode[struct{ Switches []activity }](t, r.stdout)[0].Switches
			if len(switches) != 1 || !wanted(switches[0]) {
				return fmt.Errorf("%v does not show %s: %+v", command, what, r)
			}
			return nil
		})
	}
	sending := func(a activity) bool { return a.Rate > 1000 && a.Rate < 3000 && !a.Stale }
	await("the rate", sending, "collector", "status")
	await("the rate", sending, "controller", "status", "--config", config)

	softSwitch.Kill()
	await("a stale switch", func(a activity) bool { return a.Rate == 0 && a.Stale }, "collector", "status")
	text := h.run("collector", "status").stdout
	if !strings.Contains(text, "stale: no record and no counters") {
		t.Error(text)
	}
}
