package plan_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const passInterval = 250 * time.Millisecond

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

	collectors map[string]*modelCollector // by address
	lastEpoch  uint32

	// The controller.
	memory plan.Memory
	known  map[string]*plan.Collector

	// sent is the truth: how many frames each stream was sent.
	sent map[uint32]uint64
	// closed holds the final count that each closed stream was given, or nil for none.
	closed map[uint32]*uint64
	// refuse, if set, makes the steps fail for which it returns true.
	refuse func(plan.Step) bool
}

type modelCollector struct {
	down bool
	// cutOff means that it answers, and frames do not reach it.
	cutOff  bool
	streams map[uint32]*api.Stream
}

func lane(collector string, port uint16) config.Lane {
	return config.Lane{Collector: config.Collector{Name: collector, Address: collector}, Port: port}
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
	for _, address := range []string{"a", "b", "spare"} {
		w.collectors[address] = &modelCollector{streams: map[uint32]*api.Stream{}}
	}
	w.restartSwitch()
	w.restartController()
	return w
}

func (w *world) addStandby() { w.config.Telemetry.Standby = new(lane("spare", 12)) }

func (w *world) restartSwitch() {
	w.tables = map[string]map[string]p4rt.Entry{}
	w.sessions = map[uint32]uint16{}
	clear(w.cells[:])
}

func (w *world) restartController() {
	w.memory = plan.Memory{}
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
	if len(w.tables[p4src.Watchlist]) == 0 {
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

func (w *world) observe() *plan.Observed {
	for _, lane := range w.config.Telemetry.InOrder() {
		if w.known[lane.Collector.Address] == nil {
			w.known[lane.Collector.Address] = new(plan.Collector)
		}
	}
	for address, known := range w.known {
		c := w.collectors[address]
		if c.down {
			known.Err = errDown
			continue
		}
		var streams []*api.Stream
		for _, stream := range c.streams {
			streams = append(streams, proto.CloneOf(stream))
		}
		known.Err = nil
		known.Learn(streams, w.now)
	}
	state := plan.Switch{Streams: w.streams(), Counters: plan.Counters{Cells: w.cells}}
	return &plan.Observed{Switch: state, Schema: w.schema, Collectors: w.known, Memory: &w.memory}
}

// pass makes one pass, and returns the IDs of the steps that changed something or failed.
func (w *world) pass(goal plan.Goal) (changes []string) {
	w.now = w.now.Add(passInterval)
	wanted := plan.Wanted{Goal: goal, Switch: w.config}
	observed := w.observe()
	observed.Begin(wanted, w.now)
	for {
		step, ok := plan.Next(observed, wanted)
		if !ok {
			return changes
		}
		before := w.fingerprint()
		result := plan.Result{Err: errDown}
		if w.refuse == nil || !w.refuse(step) {
			result = w.carryOut(step.Action)
		}
		observed.Record(step, result, w.now)
		if result.Err != nil {
			changes = append(changes, step.ID+" (failed)")
		} else if w.fingerprint() != before {
			changes = append(changes, step.ID)
		}
	}
}

func (w *world) fingerprint() string {
	return fmt.Sprint(w.tables, w.sessions, w.lastEpoch, len(w.closed))
}

func (w *world) carryOut(action plan.Action) (result plan.Result) {
	switch action := action.(type) {
	case plan.SyncTable:
		w.setTable(action.Table, action.Entries)
	case plan.DropStreams:
		w.setTable(p4src.Streams, action.Keep.List())
	case plan.InstallStream:
		streams := w.streams()
		streams[action.Entry.Lane()] = action.Entry
		w.setTable(p4src.Streams, streams.List())
	case plan.SyncCloneSession:
		w.sessions[action.Session] = action.Port
	case plan.DeleteCloneSession:
		delete(w.sessions, action.Session)
	case plan.ReadLanes:
		result.Lanes = slices.Collect(maps.Values(w.tables[p4src.Lanes]))
	case plan.ReadFinalCount:
		counters := plan.Counters{Cells: w.cells}
		sent, known := counters.Sent(action.Stream.GetSource())
		if known {
			result.FinalSent = &sent
		}
	case plan.OpenStream:
		result.Opened = w.open(action)
	case plan.CloseStream:
		epoch := action.Stream.GetTarget().GetEpoch()
		delete(w.collectors[action.Collector].streams, epoch)
		w.closed[epoch] = action.FinalSent
	case plan.Fail:
		result.Err = action.Err
	}
	return result
}

func (w *world) setTable(name string, entries []p4rt.Entry) {
	delete(w.tables, name)
	for _, e := range entries {
		e, err := w.schema.Normalize(e)
		testkit.Check(w, err)
		if w.tables[name] == nil {
			w.tables[name] = map[string]p4rt.Entry{}
		}
		w.tables[name][e.Key()] = e
	}
}

func (w *world) open(action plan.OpenStream) *api.OpenStreamResponse {
	w.lastEpoch++
	port := 10 + slices.Index([]string{"a", "b", "spare"}, action.Collector)
	target := &api.Target{Epoch: w.lastEpoch, Qp: 7, Slots: 1024, Mac: "02:00:00:00:00:02", Address: fmt.Sprint("192.0.2.", port)}
	stream := &api.Stream{Source: action.Source, Target: target, State: api.StreamState_STREAM_STATE_OPEN}
	w.collectors[action.Collector].streams[w.lastEpoch] = stream
	return &api.OpenStreamResponse{Target: target, Rkey: 99}
}
