package plan_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/p4src"
)

func (w *world) expectClosed(epoch uint32, want *uint64) {
	w.Helper()
	got, closed := w.closed[epoch]
	if !closed || count(got) != count(want) {
		w.Errorf("stream %d: closed %v with the count %s, want %s", epoch, closed, count(got), count(want))
	}
}

func (w *world) expectUnaccounted(address string, want uint64) {
	w.Helper()
	got := w.collectors[address].unaccounted
	if got == nil || *got != want {
		w.Errorf("%s was told of %s unaccounted records, want %d", address, count(got), want)
	}
}

func count(n *uint64) string {
	if n == nil {
		return "unknown"
	}
	return fmt.Sprint(*n)
}

func TestACountFromAfterARestartIsNotAnOlderStreams(t *testing.T) {
	w := newWorld(t)
	w.addStandby()
	w.pass(plan.Apply)
	w.send(1000)
	w.collectors[a].down = true
	w.restartSwitch()
	w.restartController()
	w.runFor(time.Second, 0)
	w.send(5000)
	if w.cells[0] != 5000 {
		t.Fatalf("the standby does not count in the old stream's cell: %v", w.cells)
	}
	w.collectors[a].down = false
	w.pass(plan.Apply)
	w.expectClosed(1, nil)
}

func TestANewControllerClosesTheStreamsOfAnOlderConfig(t *testing.T) {
	for name, change := range map[string]func(*world){
		"rename": func(w *world) { w.config.Name = "core" },
		"move":   func(w *world) { w.config.Telemetry.Lanes[0] = lane("b", 11) },
		"both": func(w *world) {
			w.config.Name = "core"
			w.config.Telemetry.Lanes[0] = lane("b", 11)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pass(plan.Apply)
			w.send(1000)
			w.restartController()
			change(w)
			w.runFor(time.Second, 0)
			w.expectClosed(1, new(uint64(1000)))
			w.expectUnaccounted(w.config.Telemetry.Lanes[0].Collector.Address, 0)
			if w.notes() != 1 || len(w.known) != 1 {
				t.Errorf("%d notes and %d collectors are left", w.notes(), len(w.known))
			}
		})
	}
}

func TestAStreamThatNobodyRemembersIsUnaccountedFor(t *testing.T) {
	w := newWorld(t)
	var want uint64
	for _, packets := range []uint64{1000, 0, 234} {
		w.runFor(time.Second, 0)
		w.send(packets)
		want += packets
		w.collectors[a].forget()
		w.restartController()
		w.runFor(time.Second, 0)
		w.expectUnaccounted(a, want)
	}
}

// The refused write adds the new tally, and leaves the stream's note and the old tally.
func TestAHalfWrittenTallyCountsItsStreamOnce(t *testing.T) {
	w := newWorld(t)
	var want uint64
	for _, packets := range []uint64{1000, 234} {
		w.runFor(time.Second, 0)
		w.send(packets)
		want += packets
		w.collectors[a].forget()
		w.restartController()

		refusals := 0
		w.refuse = func(step plan.Step) bool {
			if refusals > 0 || !strings.HasPrefix(step.ID, "give up") {
				return false
			}
			refusals++
			return true
		}
		w.runFor(2*time.Second, 0)
		w.expectUnaccounted(a, want)
		const entries = 3 // the open stream's reply and note, and the tally
		if refusals != 1 || len(w.tables[p4src.Replies]) != entries {
			t.Errorf("after %d refusals, the table has %v", refusals, w.tables[p4src.Replies])
		}
	}
}

func TestAHistoryIsToldOfAStreamThatNobodyRemembers(t *testing.T) {
	w := newWorld(t)
	w.collectors[a].keepsHistory = true
	w.pass(plan.Apply)
	w.send(1000)
	w.collectors[a].forget()
	w.restartController()
	w.runFor(time.Second, 0)
	w.expectClosed(1, new(uint64(1000)))
	w.expectUnaccounted(a, 0)
}

func TestAFormerCollectorThatIsDownIsGivenUpAtLast(t *testing.T) {
	for _, returnsAfter := range []time.Duration{time.Minute, 11 * time.Minute} {
		w := newWorld(t)
		w.pass(plan.Apply)
		w.send(1000)
		w.collectors[a].down = true
		w.restartController()
		w.config.Telemetry.Lanes[0] = lane("b", 11)
		w.runFor(time.Second, 0)
		w.expectUnaccounted(b, 1000)

		w.now = w.now.Add(returnsAfter)
		w.runFor(time.Second, 0)
		w.collectors[a].down = false
		w.runFor(time.Second, 0)
		if returnsAfter == time.Minute {
			w.expectClosed(1, new(uint64(1000)))
			w.expectUnaccounted(b, 0)
		} else {
			w.expectUnaccounted(b, 1000)
		}
		if w.notes() != 1 {
			t.Errorf("after %v, %d notes are left", returnsAfter, w.notes())
		}
	}
}

func TestTheNotesNeverFillTheirTable(t *testing.T) {
	w := newWorld(t)
	w.refuse = refuseSteps("close")
	for range 100 {
		w.config.Telemetry.DSCP ^= 1
		w.pass(plan.Apply)
	}
	if w.lastEpoch < 60 {
		t.Errorf("only %d streams were opened", w.lastEpoch)
	}
}

func TestAnAnswerFromBeforeAStreamOpenedDoesNotEndIt(t *testing.T) {
	w := newWorld(t)
	wanted := plan.Wanted{Switch: w.config}
	relay := plan.NewRelay(w.observe(wanted), wanted, a)
	answer, err := w.collectors[a].sync(relay.Request)
	late := proto.CloneOf(answer)
	w.pass(plan.Apply)
	w.known[a].Learn(relay, late, err, w.now)
	if w.known[a].Live(1) == nil {
		t.Error("the stream counts as closed")
	}
}

func TestACollectorsIDGivesItsAddressBack(t *testing.T) {
	for _, address := range []string{"192.0.2.1:7470", "[2001:db8::1]:1", "localhost:65535", "sixteen-letters.:9"} {
		got, whole := plan.IDOf(address).Address()
		if !whole || got != address {
			t.Errorf("%s came back as %q", address, got)
		}
	}
	long := plan.IDOf("collector-1.example.net:7470")
	_, whole := long.Address()
	if whole || long == plan.IDOf("collector-2.example.net:7470") {
		t.Error("a long name is taken for whole, or for another")
	}
}

// Whatever happens, a stream is closed with its true count or with none, and what is called unaccounted for is so.
// Once all is well again, the passes settle, and leave one stream and one note for each lane.
func TestRandomFaults(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t)
			w.addStandby()
			switchRestarts := seed%2 == 0
			w.injectFaults(rand.New(rand.NewPCG(seed, 0)), switchRestarts)
			for epoch, count := range w.closed {
				if count != nil && *count != w.sent[epoch] {
					t.Errorf("stream %d was sent %d, and closed with %d", epoch, w.sent[epoch], *count)
				}
			}
			changes := w.pass(plan.Apply)
			lanes := len(w.config.Telemetry.Lanes) + 1
			if changes != nil || w.notes() != lanes {
				t.Errorf("a further pass makes %q, and %d notes are left", changes, w.notes())
			}
			if !switchRestarts {
				w.expectAllAccountedFor()
			}
		})
	}
}

// injectFaults makes passes under faults, and then mends all and lets the controller settle.
func (w *world) injectFaults(random *rand.Rand, switchRestarts bool) {
	first := w.collectors[a]
	faults := []func(){
		func() {},
		func() { w.config.Telemetry.DSCP = uint8(random.IntN(64)) },
		func() {
			w.setLanes(1+random.IntN(4), []config.Lane{lane("a", 10), lane("b", 11)}[:1+random.IntN(2)]...)
		},
		func() { w.setLanes(1, lane("b", 11)) },
		func() { w.config.Name = fmt.Sprint("edge", random.IntN(2)) },
		func() { first.down = !first.down },
		func() { first.hangs = !first.hangs },
		func() { first.cutOff = !first.cutOff },
		first.forget,
		w.restartController,
	}
	if switchRestarts {
		faults = append(faults, w.restartSwitch)
	}
	w.refuse = func(plan.Step) bool { return random.IntN(20) == 0 }
	for range 30 {
		faults[random.IntN(len(faults))]()
		w.send(random.Uint64N(100))
		w.pass(plan.Apply)
	}

	w.refuse = nil
	first.down = false
	first.hangs = false
	first.cutOff = false
	for range 4 {
		w.now = w.now.Add(time.Minute)
		w.runFor(time.Second, 10)
	}
}

// expectAllAccountedFor checks that each stream is open, or was closed with its count, or is in the unaccounted.
// One that a collector closed and then forgot may be both of the last two.
func (w *world) expectAllAccountedFor() {
	var least, most uint64
	for epoch, sent := range w.sent {
		count, closed := w.closed[epoch]
		if closed && count == nil {
			w.Errorf("stream %d closed without its count", epoch)
		}
		held := false
		for _, c := range w.collectors {
			held = held || c.streams[epoch] != nil || c.closed[epoch] != nil
		}
		if !held {
			most += sent
		}
		if !held && !closed {
			least += sent
		}
	}
	got := w.collectors[spare].unaccounted
	if got == nil || *got < least || *got > most {
		w.Errorf("%s records are unaccounted for, want %d to %d", count(got), least, most)
	}
}
