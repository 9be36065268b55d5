package plan

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/platform/names"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// closing is a stream's latest CloseStream call. It is remembered until the stream's note has gone.
type closing struct {
	state closingState
	call  CloseStream
	ended time.Time
	err   error
}

type closingState int

const (
	noClosing closingState = iota
	closeRunning
	closeFailed
	closedWithLedger
	// closedUnknown means that the collector knew nothing of the stream, so no ledger holds its records.
	closedUnknown
)

// FinishClose takes the outcome of a call to a collector. It may come in a later pass than the step did, or between two.
func (m *Memory) FinishClose(call CloseStream, collector *Collector, known bool, err error, now time.Time) {
	if m.closings[call.Epoch].state != closeRunning {
		return
	}
	outcome := closing{state: closeFailed, call: call, ended: now, err: err}
	if err == nil {
		outcome.state = closedUnknown
		if known {
			outcome.state = closedWithLedger
		}
		collector.version++
		delete(collector.Streams, call.Epoch)
	}
	m.closings[call.Epoch] = outcome
}

// forgetClosings drops the calls that have ended, but for those whose notes are still there, and failures that are still news.
func (o *Observed) forgetClosings(w Wanted) {
	maps.DeleteFunc(o.Memory.closings, func(epoch uint32, c closing) bool {
		switch c.state {
		case closeRunning:
			return false
		case closeFailed:
			return !w.Once && o.now.Sub(c.ended) >= retryAfter
		}
		_, noted := o.Notes.Streams[epoch]
		return !noted
	})
}

// closeSteps close the streams that the switch no longer writes to.
func closeSteps(o *Observed, w Wanted) (steps []Step) {
	for _, call := range streamsToClose(o, w) {
		steps = append(steps, closeOneSteps(o, w, call)...)
	}
	return steps
}

func streamsToClose(o *Observed, w Wanted) (calls []CloseStream) {
	for _, address := range slices.Sorted(maps.Keys(o.Collectors)) {
		collector := o.Collectors[address]
		if !collector.answers() {
			continue
		}
		for _, epoch := range slices.Sorted(maps.Keys(collector.Streams)) {
			_, noted := o.Notes.Streams[epoch]
			mayBeNew := !noted && o.Memory.anyOpeningPending() // it can be listed before its call returns
			if !o.Streams.has(epoch) && !mayBeNew {
				calls = append(calls, CloseStream{Collector: address, Epoch: epoch, LastSeen: collector.Streams[epoch]})
			}
		}
	}
	if w.DryRun {
		return calls
	}
	for _, note := range o.idleNotes() {
		address := o.addressOf(note.Collector)
		if address != "" && o.holder(note.Epoch) == "" && o.Collectors[address].denies(note.Epoch) {
			calls = append(calls, unlistedClose(w, note, address, o.Collectors[address]))
		}
	}
	return calls
}

// unlistedClose is the call for a stream that only its note tells of. With a description,
// a collector can find in its history how far the stream got, and book the rest as lost.
func unlistedClose(w Wanted, note Note, address string, collector *Collector) CloseStream {
	call := CloseStream{Collector: address, Epoch: note.Epoch}
	if collector.keepsHistory {
		call.LastSeen = &api.Stream{
			Source: sourceOf(w.Switch, 0, note.Cell, note.Base),
			Target: &api.Target{Epoch: note.Epoch},
			State:  api.StreamState_STREAM_STATE_CLOSED,
			Opened: timestamppb.New(note.Opened),
		}
	}
	return call
}

func closeOneSteps(o *Observed, w Wanted, call CloseStream) []Step {
	name := names.Epoch(call.Epoch) + " at " + call.Collector
	earlier := o.Memory.closings[call.Epoch]
	if earlier.state == closeFailed {
		return []Step{{"cannot close " + name, Fail{earlier.err}}}
	}
	if earlier.state != noClosing {
		return nil
	}
	count := Step{"count " + name, ReadFinalCount{Epoch: call.Epoch, Source: call.LastSeen.GetSource()}}
	call.FinalSent = o.results[count.ID].FinalSent
	closing := Step{"close " + name, call}
	_, noted := o.Notes.Streams[call.Epoch]
	if w.DryRun || !noted {
		return []Step{closing}
	}
	return o.untilFailure(count, closing)
}
