package plan_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const passInterval = 250 * time.Millisecond

// The collectors' addresses.
const (
	a     = "a:1"
	b     = "b:1"
	spare = "spare:1"
)

var errDown = errors.New("it does not answer")

// world is a model of a switch and its collectors, which carries out a plan's steps.
type world struct {
	*testing.T
	config *config.Switch
	schema p4rt.Schema
	now    time.Time

	// The switch.
	tables   map[string]map[string]p4rt.Entry
	sessions map[uint32]uint16
	cells    [p4src.Cells]uint64
	// tableChanges counts the entries that were added, changed or deleted.
	tableChanges int

	collectors map[string]*modelCollector // by address
	lastEpoch  uint32

	// The controller.
	memory *plan.Memory
	known  map[string]*plan.Collector
	// hanging holds the calls that have not ended, each as a function that ends it unless its collector still hangs.
	hanging []func() bool
	// run counts the controller's starts.
	run int

	// sent is the truth: how many frames each stream was sent.
	sent map[uint32]uint64
	// closed holds the final count that each closed stream was given, or nil for none.
	closed map[uint32]*uint64
	// refuse, if set, makes the steps fail for which it returns true.
	refuse func(plan.Step) bool
}

func lane(collector string, port uint16) config.Lane {
	return config.Lane{Collector: config.Collector{Name: collector, Address: collector + ":1"}, Port: port}
}

// newWorld returns an empty switch whose config names collector a. Collectors b and spare run too.
func newWorld(t *testing.T) *world {
	info, _ := p4src.V1Model()
	w := &world{
		T:          t,
		schema:     p4rt.Schema{Info: info},
		now:        time.Unix(1e9, 0),
		collectors: map[string]*modelCollector{},
		sent:       map[uint32]uint64{},
		closed:     map[uint32]*uint64{},
	}
	w.config = &config.Switch{
		Name:    "edge",
		Target:  "soft",
		Forward: map[uint16]uint16{1: 2},
		Watch:   []config.Rule{{}},
		Telemetry: config.Telemetry{
			Lanes:        []config.Lane{lane("a", 10)},
			MAC:          roce.MAC{2, 0, 0, 0, 0, 1},
			Addr:         netip.MustParseAddr("192.0.2.1"),
			Form:         roce.V2IPv4,
			Transport:    roce.UC,
			CloneSession: config.DefaultCloneSession,
		},
	}
	for _, address := range []string{a, b, spare} {
		w.collectors[address] = newModelCollector()
	}
	w.restartSwitch()
	w.restartController()
	return w
}

// setLanes names the collectors, and gives each so many lanes.
func (w *world) setLanes(each int, collectors ...config.Lane) {
	t := &w.config.Telemetry
	testkit.Check(w, t.SetLanesEach(1))
	t.Lanes = collectors
	testkit.Check(w, t.SetLanesEach(each))
}

func (w *world) addStandby() { w.config.Telemetry.Standby = new(lane("spare", 12)) }

func (w *world) restartSwitch() {
	w.tables = map[string]map[string]p4rt.Entry{}
	w.sessions = map[uint32]uint16{}
	clear(w.cells[:])
}

func (w *world) restartController() {
	w.memory = new(plan.Memory)
	w.hanging = nil
	w.run++
	w.known = map[string]*plan.Collector{}
}

func (w *world) streams() plan.StreamEntries {
	streams := plan.StreamEntries{}
	for _, e := range w.tables[p4src.Streams] {
		stream := plan.StreamEntry{Entry: e}
		streams[stream.Lane()] = stream
	}
	return streams
}

// send sends so many packets through each entry of the lanes table.
func (w *world) send(packets uint64) {
	if packets == 0 || len(w.tables[p4src.Watchlist]) == 0 {
		return
	}
	streams := w.streams()
	for _, e := range w.tables[p4src.Lanes] {
		entry, installed := streams[e.Params["lane"].Uint()]
		if !installed {
			continue
		}
		w.cells[entry.Params["cell"].Uint()] += packets
		w.sent[entry.Epoch()] += packets
		for _, c := range w.collectors {
			stream := c.streams[entry.Epoch()]
			if stream != nil && !c.down && !c.cutOff {
				stream.Newest = w.sent[entry.Epoch()]
			}
		}
	}
}

func (w *world) readSwitch() plan.Switch {
	entries := slices.Collect(maps.Values(w.tables[p4src.Streams]))
	entries = slices.AppendSeq(entries, maps.Values(w.tables[p4src.Replies]))
	counters := plan.Counters{Cells: w.cells, Totals: new(api.SwitchCounters)}
	for _, count := range w.cells {
		counters.Totals.Sent += count
	}
	return plan.NewSwitch(entries, counters)
}

func (w *world) observe(wanted plan.Wanted) *plan.Observed {
	observed := &plan.Observed{Switch: w.readSwitch(), Schema: w.schema, Collectors: w.known, Memory: w.memory}
	meet := func(address string) {
		if w.known[address] == nil {
			w.known[address] = new(plan.Collector)
		}
	}
	for _, lane := range w.config.Telemetry.InOrder() {
		meet(lane.Collector.Address)
	}
	former := plan.FormerCollectors(observed, wanted, w.now)
	for address := range former {
		meet(address)
	}
	for address, known := range w.known {
		_, isFormer := former[address]
		if !isFormer && !wanted.Uses(address) {
			delete(w.known, address)
			continue
		}
		relay := plan.NewRelay(observed, wanted, address)
		answer, err := w.collectors[address].sync(relay.Request)
		known.Learn(relay, answer, err, w.now)
	}
	return observed
}

// pass makes one pass, and returns the IDs of the steps that changed something or failed.
func (w *world) pass(goal plan.Goal) (changes []string) {
	w.now = w.now.Add(passInterval)
	w.endCalls()
	wanted := plan.Wanted{Goal: goal, Switch: w.config}
	observed := w.observe(wanted)
	observed.Begin(wanted, w.now)
	for {
		step, ok := plan.Next(observed, wanted)
		if !ok {
			return changes
		}
		before := w.fingerprint()
		refused := w.refuse != nil && w.refuse(step)
		result, started := w.carryOut(step.Action, refused)
		observed.Record(step, result, wanted)
		if started != nil && !started() {
			w.hanging = append(w.hanging, started)
		}
		observed.Resume(step, wanted)
		if result.Err != nil {
			changes = append(changes, step.ID+" (failed)")
		} else if w.fingerprint() != before {
			changes = append(changes, step.ID)
		}
	}
}

// runFor makes passes for a time, with so many packets after each.
func (w *world) runFor(duration time.Duration, packets uint64) {
	for range duration / passInterval {
		w.pass(plan.Apply)
		w.send(packets)
	}
}

func (w *world) endCalls() {
	w.hanging = slices.DeleteFunc(w.hanging, func(end func() bool) bool { return end() })
}

func (w *world) fingerprint() string {
	return fmt.Sprint(w.tableChanges, w.sessions, w.lastEpoch, len(w.closed))
}

// carryOut does an action. For a call to a collector, it returns a function that ends the call unless the collector hangs.
func (w *world) carryOut(action plan.Action, refused bool) (result plan.Result, started func() bool) {
	switch action := action.(type) {
	case plan.OpenStream:
		return result, w.startOpen(action, refused)
	case plan.CloseStream:
		return result, w.startClose(action, refused)
	case plan.WriteNotes:
		w.writeNotes(action, refused)
	}
	if refused {
		return plan.Result{Err: errDown}, nil
	}
	return w.carryOutOnSwitch(action), nil
}

func (w *world) carryOutOnSwitch(action plan.Action) (result plan.Result) {
	switch action := action.(type) {
	case plan.SyncTable:
		w.setTable(action.Table, action.Entries)
	case plan.DropStreams:
		w.setTable(p4src.Streams, action.Keep.List())
	case plan.InstallStream:
		w.addEntry(action.Entry.Entry)
	case plan.SyncCloneSession:
		w.sessions[action.Session] = action.Port
	case plan.DeleteCloneSession:
		delete(w.sessions, action.Session)
	case plan.ReadLanes:
		result.Lanes = slices.Collect(maps.Values(w.tables[p4src.Lanes]))
	case plan.ReadFinalCount:
		state := w.readSwitch()
		sent, known := state.Sent(action.Epoch, action.Source)
		if known {
			result.FinalSent = &sent
		}
	case plan.Fail:
		result.Err = action.Err
	}
	return result
}

// setTable replaces all entries of a table but the notes.
func (w *world) setTable(name string, entries []p4rt.Entry) {
	stale := maps.Clone(w.tables[name])
	maps.DeleteFunc(stale, func(_ string, e p4rt.Entry) bool { return plan.IsNote(e) })
	for _, e := range entries {
		delete(stale, w.addEntry(e))
	}
	for _, e := range stale {
		w.deleteEntry(e)
	}
}

func (w *world) addEntry(e p4rt.Entry) (key string) {
	e, err := w.schema.Normalize(e)
	testkit.Check(w, err)
	if w.tables[e.Table] == nil {
		w.tables[e.Table] = map[string]p4rt.Entry{}
	}
	table := w.tables[e.Table]
	key = e.Key()
	if !table[key].SameAction(e) {
		w.tableChanges++
	}
	table[key] = e
	if int64(len(table)) > w.schema.Table(e.Table).GetSize() {
		w.Fatalf("%s has %d entries, which do not fit", e.Table, len(table))
	}
	return key
}

func (w *world) deleteEntry(e p4rt.Entry) {
	e, err := w.schema.Normalize(e)
	testkit.Check(w, err)
	if _, there := w.tables[e.Table][e.Key()]; !there {
		w.Errorf("an entry that is not there was deleted: %v", e)
	}
	delete(w.tables[e.Table], e.Key())
	w.tableChanges++
}

// writeNotes does only the first half of a write that is refused.
func (w *world) writeNotes(write plan.WriteNotes, refused bool) {
	for _, e := range write.Add {
		w.addEntry(e)
	}
	if refused {
		return
	}
	for _, e := range write.Delete {
		w.deleteEntry(e)
	}
}

func (w *world) notes() int { return len(w.readSwitch().Notes.Streams) }

// dropNotes leaves the switch as a controller that keeps no notes would.
func (w *world) dropNotes() {
	maps.DeleteFunc(w.tables[p4src.Replies], func(_ string, e p4rt.Entry) bool { return plan.IsNote(e) })
}
