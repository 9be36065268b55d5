package plan

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// An entry is never installed twice. A stream that works is adopted. Any other
// is repaired in one way: open a new stream, swap the entry, wait for the old
// counter to stop, and close the old stream with that count.

var errNoFreeCell = fmt.Errorf("all %d of its counters serve streams that are still open: bring their collectors back", p4src.Cells)

// streamSteps give each lane whose collector answers a stream that works.
func streamSteps(o *Observed, w Wanted) (steps []Step) {
	for number, lane := range w.Switch.Telemetry.InOrder() {
		steps = append(steps, laneSteps(o, w, number, lane)...)
	}
	return steps
}

func laneStep(lane uint64, what string, action Action) Step {
	return Step{fmt.Sprintf("lane %d: %s", lane, what), action}
}

func laneSteps(o *Observed, w Wanted, number uint64, lane config.Lane) []Step {
	collector := o.Collectors[lane.Collector.Address]
	if collector.Err != nil {
		return []Step{laneStep(number, "no answer", Fail{collector.Err})}
	}
	if opened, ok := o.opened[number]; ok {
		return installSteps(o, w, number, lane, opened)
	}
	reason, backOff := streamFault(o, w, number, collector)
	if reason == "" {
		return nil
	}
	cell, found := freeCell(o)
	if !found && !w.DryRun {
		return []Step{laneStep(number, "open", Fail{errNoFreeCell})}
	}
	return []Step{laneStep(number, "open", OpenStream{
		Collector: lane.Collector.Address,
		Source:    sourceOf(w.Switch, number, cell, o.Counters.Cells[cell]),
		Reason:    reason,
		backOff:   backOff,
	})}
}

// streamFault says why a lane needs a new stream now, or is empty.
// With backOff, the fault may come again at once, so the next replacement must wait.
func streamFault(o *Observed, w Wanted, lane uint64, collector *Collector) (reason string, backOff bool) {
	entry, installed := o.Streams[lane]
	if !installed {
		return "there was none", false
	}
	stream := collector.Live(entry.Epoch())
	if stream == nil {
		return "the collector does not know the old one", false
	}
	watchdog := &o.Memory.watchdogs[lane]
	if stream.GetState() == api.StreamState_STREAM_STATE_FAILED {
		if watchdog.backingOff(o.now) {
			return "", false
		}
		return stream.GetError(), true
	}
	if !matchesConfig(o, w.Switch, entry, stream) {
		return "the config has changed", false
	}
	_, known := o.Counters.Sent(stream.GetSource())
	if !known {
		return "the switch's counter was reset", false
	}
	if watchdog.stalled(entry.Epoch(), o.now) && !watchdog.backingOff(o.now) {
		return "the switch sends, and nothing arrives", true
	}
	return "", false
}

// matchesConfig reports whether both ends of a stream are as the config would make them now.
func matchesConfig(o *Observed, s *config.Switch, entry StreamEntry, stream *api.Stream) bool {
	want, err := newStreamEntry(o.Schema, s, entry.Lane(), entry.cell(), stream.GetTarget(), entry.rkey())
	if err != nil {
		return false
	}
	source := sourceOf(s, entry.Lane(), entry.cell(), stream.GetSource().GetCounterBase())
	return entry.SameAction(want.Entry) && proto.Equal(stream.GetSource(), source)
}

// installSteps swap a lane's entry last, so that the clone session and the entries for replies are ready before the first frame.
func installSteps(o *Observed, w Wanted, number uint64, lane config.Lane, opened openedStream) []Step {
	if w.DryRun {
		return nil
	}
	entry, err := newStreamEntry(o.Schema, w.Switch, number, opened.cell, opened.answer.GetTarget(), opened.answer.GetRkey())
	if err != nil {
		return []Step{laneStep(number, "bad answer", Fail{err})}
	}
	_, replaces := o.Streams[number]
	replies := replyEntries(w.Switch, append(o.Streams.inOrder(), entry))
	return o.untilFailure(
		laneStep(number, "clone session", CloneSessionOf(w.Switch, number, lane, replaces)),
		laneStep(number, "replies", SyncTable{Table: p4src.Replies, Entries: replies}),
		laneStep(number, "install", InstallStream{Entry: entry, Replaces: replaces}),
	)
}

// freeCell returns a counter cell that no stream has. It takes cells in turn, so that each is left
// alone for as long as possible: a collector that is out of reach may still need its count.
func freeCell(o *Observed) (cell uint64, found bool) {
	var used [p4src.Cells]bool
	for _, entry := range o.Streams {
		used[entry.cell()%p4src.Cells] = true
	}
	for _, collector := range o.Collectors {
		for _, stream := range collector.Streams {
			used[stream.GetSource().GetCounterCell()%p4src.Cells] = true
		}
	}
	start := o.Memory.nextCell
	if start == 0 {
		for _, entry := range o.Streams {
			start = max(start, entry.cell()+1)
		}
	}
	for i := range uint64(p4src.Cells) {
		cell = (start + i) % p4src.Cells
		if !used[cell] {
			return cell, true
		}
	}
	return 0, false
}

// closeSteps close the streams that the switch no longer writes to.
func closeSteps(o *Observed, w Wanted) (steps []Step) {
	for _, address := range slices.Sorted(maps.Keys(o.Collectors)) {
		collector := o.Collectors[address]
		if collector.Err != nil {
			continue
		}
		for _, epoch := range slices.Sorted(maps.Keys(collector.Streams)) {
			if !o.Streams.has(epoch) {
				steps = append(steps, closeOneSteps(o, w, address, epoch)...)
			}
		}
	}
	return steps
}

func closeOneSteps(o *Observed, w Wanted, address string, epoch uint32) []Step {
	stream := o.Collectors[address].Streams[epoch]
	name := names.Epoch(epoch) + " at " + address
	count := Step{"count " + name, ReadFinalCount{stream}}
	closing := Step{"close " + name, CloseStream{Collector: address, Stream: stream, FinalSent: o.results[count.ID].FinalSent}}
	if w.DryRun || o.Memory.uncounted[epoch] {
		return []Step{closing}
	}
	return o.untilFailure(count, closing)
}
