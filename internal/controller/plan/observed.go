package plan

import (
	"maps"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// Observed is all that a pass knows. It serves for one pass.
type Observed struct {
	Switch
	// Schema is that of the program that the switch runs.
	Schema p4rt.Schema
	// Collectors holds, by address, the collector of every lane, and any other that still has streams of the switch.
	Collectors map[string]*Collector
	Memory     *Memory

	// now is when the pass began or last opened a stream, which can take long.
	now time.Time
	// results holds the steps that are over, by ID.
	results map[string]Result
	// opened holds the streams that this pass has opened, by lane.
	opened map[uint64]openedStream
	// streamsBeforeTap is what Streams held before the tap's steps, which may delete some.
	streamsBeforeTap StreamEntries
}

type openedStream struct {
	cell uint64
	// answer is nil in a dry run.
	answer *api.OpenStreamResponse
}

// Switch is a switch's streams and counters at one moment.
type Switch struct {
	Streams  StreamEntries
	Counters Counters
}

// Counters is one reading of a switch's counters.
type Counters struct {
	// Cells counts the frames sent. Each stream has a cell to itself.
	Cells  [p4src.Cells]uint64
	Totals *api.SwitchCounters
}

// Sent returns how many frames the switch has sent in a stream. That is unknown
// if the counter has been reset since the stream opened.
func (c *Counters) Sent(source *api.Source) (sent uint64, known bool) {
	count := c.Cells[source.GetCounterCell()%p4src.Cells]
	return count - source.GetCounterBase(), count >= source.GetCounterBase()
}

// Memory is what one pass leaves for the next. Its zero value is that of a controller that has just started.
type Memory struct {
	// Serving is which lanes took the flows when the last pass ended.
	Serving Serving

	// uncounted holds the epochs of streams that have outlived the switch's counters.
	uncounted map[uint32]bool
	watchdogs [config.StandbyLane + 1]watchdog
	// nextCell is where the search for a free cell starts, or 0 before the first search.
	nextCell uint64
}

// Begin starts a pass, and updates the memory from what was observed.
func (o *Observed) Begin(w Wanted, now time.Time) {
	o.now = now
	o.results = map[string]Result{}
	o.opened = map[uint64]openedStream{}
	o.noteRestart()
	o.updateWatchdogs(w)
}

// noteRestart marks every known stream as uncounted if the switch has no stream
// at all, as after a restart or a new pipeline.
func (o *Observed) noteRestart() {
	if len(o.Streams) > 0 {
		return
	}
	o.Memory.uncounted = map[uint32]bool{}
	for _, collector := range o.Collectors {
		for epoch := range collector.Streams {
			o.Memory.uncounted[epoch] = true
		}
	}
}

func (o *Observed) updateWatchdogs(w Wanted) {
	for number, lane := range w.Switch.Telemetry.ByNumber() {
		collector := o.Collectors[lane.Collector.Address]
		entry := o.Streams[number]
		stream := collector.Live(entry.Epoch())
		if collector.Err != nil || stream == nil {
			continue
		}
		if stream.GetState() == api.StreamState_STREAM_STATE_FAILED {
			continue
		}
		sent, known := o.Counters.Sent(stream.GetSource())
		if known && entry.reliable() {
			o.Memory.watchdogs[number].observe(entry.Epoch(), sent, stream.GetNewest(), o.now)
		}
	}
}

// Record takes the result of a step that ended at the time now.
func (o *Observed) Record(step Step, result Result, now time.Time) {
	o.results[step.ID] = result
	if open, ok := step.Action.(OpenStream); ok {
		o.recordOpen(open, result, now)
		return
	}
	if result.Err != nil {
		return
	}
	switch action := step.Action.(type) {
	case InstallStream:
		o.Streams[action.Entry.Lane()] = action.Entry
	case ChangeServing:
		o.Memory.Serving = action.To
	case ReadLanes:
		o.streamsBeforeTap = maps.Clone(o.Streams)
	case DropStreams:
		o.Streams = action.Keep
	case CloseStream:
		epoch := action.Stream.GetTarget().GetEpoch()
		delete(o.Collectors[action.Collector].Streams, epoch)
		delete(o.Memory.uncounted, epoch)
	}
}

// recordOpen uses up the cell and starts the back-off even if the call failed, since the collector may have opened the stream.
func (o *Observed) recordOpen(open OpenStream, result Result, now time.Time) {
	lane := uint64(open.Source.GetLane())
	cell := uint64(open.Source.GetCounterCell())
	o.Memory.nextCell = cell + 1
	if open.backOff {
		o.Memory.watchdogs[lane].startBackOff(o.now)
	}
	o.now = now
	if result.Err != nil {
		return
	}
	o.opened[lane] = openedStream{cell: cell, answer: result.Opened}
	if result.Opened == nil {
		return
	}
	o.Collectors[open.Collector].add(&api.Stream{
		Source: open.Source,
		Target: result.Opened.GetTarget(),
		State:  api.StreamState_STREAM_STATE_OPEN,
		Opened: timestamppb.New(now),
	})
}

func (o *Observed) tried(id string) bool {
	_, tried := o.results[id]
	return tried
}

func (o *Observed) failed(id string) bool { return o.results[id].Err != nil }

// untilFailure cuts a list of steps, of which each needs the one before it, at the first that has failed.
func (o *Observed) untilFailure(steps ...Step) []Step {
	for i, step := range steps {
		if o.failed(step.ID) {
			return steps[:i]
		}
	}
	return steps
}
