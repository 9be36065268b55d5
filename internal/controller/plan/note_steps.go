package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/names"
)

// maxNotes leaves room in the replies table for every lane's entries, and for a new stream in each.
const maxNotes = 24

// noteOf returns the note for a stream that is installed, or about to be.
// If no collector lists the stream, its base and collector are unknown.
func (o *Observed) noteOf(entry StreamEntry) Note {
	note := Note{Epoch: entry.Epoch(), Cell: entry.cell(), Opened: time.Unix(0, 0)}
	address := o.holder(note.Epoch)
	if address == "" {
		return note
	}
	stream := o.Collectors[address].Streams[note.Epoch]
	note.Base = stream.GetSource().GetCounterBase()
	note.Opened = stream.GetOpened().AsTime()
	note.Collector = IDOf(address)
	return note
}

// noteSteps write the notes that some streams lack. No step waits for them
// to succeed: a stream without a note works, and only closes without its count.
func noteSteps(o *Observed, id string, entries ...StreamEntry) []Step {
	var write WriteNotes
	for _, entry := range entries {
		_, noted := o.Notes.Streams[entry.Epoch()]
		if !noted && entry.Epoch() != 0 {
			write.Add = append(write.Add, o.noteOf(entry).entry())
		}
	}
	if write.Add == nil {
		return nil
	}
	return []Step{{id, write}}
}

// adoptionSteps note the streams that a controller which keeps no notes has installed.
func adoptionSteps(o *Observed, _ Wanted) []Step {
	unlisted := func(entry StreamEntry) bool { return o.holder(entry.Epoch()) == "" }
	return noteSteps(o, "adopt", slices.DeleteFunc(o.Streams.inOrder(), unlisted)...)
}

// idleNotes returns the notes of the streams that the switch no longer writes to, the oldest first.
func (o *Observed) idleNotes() []Note {
	notes := slices.Collect(maps.Values(o.Notes.Streams))
	notes = slices.DeleteFunc(notes, func(n Note) bool { return o.Streams.has(n.Epoch) })
	slices.SortFunc(notes, func(a, b Note) int { return cmp.Or(a.Opened.Compare(b.Opened), cmp.Compare(a.Epoch, b.Epoch)) })
	return notes
}

// forgetSteps delete the notes that have served. The count of a stream that no ledger holds goes into the tally.
func forgetSteps(o *Observed, w Wanted) (steps []Step) {
	if w.DryRun || o.notesInDoubt {
		return nil
	}
	if len(o.Notes.stale) > 0 {
		return []Step{{"forget stale notes", WriteNotes{Delete: o.Notes.stale}}}
	}
	for _, note := range o.idleNotes() {
		steps = append(steps, forgetOneSteps(o, w, note)...)
	}
	return steps
}

func forgetOneSteps(o *Observed, w Wanted, note Note) []Step {
	name := names.Epoch(note.Epoch)
	closing := o.Memory.closings[note.Epoch]
	switch closing.state {
	case closeRunning:
		return nil
	case closedWithLedger:
		return []Step{{"forget " + name, WriteNotes{Delete: []p4rt.Entry{note.entry()}}}}
	case closedUnknown:
		return []Step{{"give up " + name, o.giveUp(note, closing.call.FinalSent)}}
	}

	var steps []Step
	why := o.whyStranded(w, note)
	since, warned := o.Memory.stranded[note.Epoch]
	if why != "" && !warned {
		steps = append(steps, Step{"stranded " + name, WarnStranded{Epoch: note.Epoch, Why: why}})
	}
	waitedLongEnough := why != "" && warned && (w.removes() || o.now.Sub(since) >= giveUpAfter)
	nobodyToAsk := note.Collector.kind == noHost && o.holder(note.Epoch) == "" && !o.mayYetBeListed(w, note)
	if !waitedLongEnough && !nobodyToAsk && len(o.Notes.Streams) <= maxNotes {
		return steps
	}
	count := Step{"last count " + name, ReadFinalCount{Epoch: note.Epoch}}
	return append(steps, o.untilFailure(count, Step{"give up " + name, o.giveUp(note, o.results[count.ID].FinalSent)})...)
}

// whyStranded says why nothing can close a stream, or is empty. A lane's own collector is expected back.
func (o *Observed) whyStranded(w Wanted, note Note) string {
	address := cmp.Or(o.holder(note.Epoch), o.addressOf(note.Collector))
	switch {
	case address == "" && note.Collector.kind == noHost:
		return ""
	case address == "":
		return "its collector is not in the config: list it under collectors again"
	case o.Collectors[address].Err != nil && !w.Uses(address):
		return fmt.Sprint(o.Collectors[address].Err)
	}
	return ""
}

// giveUp moves a stream's count from its note to the tally.
func (o *Observed) giveUp(note Note, finalSent *uint64) WriteNotes {
	sent, _ := o.Sent(note.Epoch, nil)
	if finalSent != nil {
		sent = *finalSent
	}
	write := WriteNotes{Delete: []p4rt.Entry{note.entry()}}
	if sent > 0 {
		write.Add = tally{count: o.Notes.tally.count + sent, lastEpoch: note.Epoch}.entries()
		write.Delete = append(write.Delete, o.Notes.tally.entries()...)
	}
	return write
}

// lastRelaySteps end a removal. The tally goes once the collectors have it, and no stream is left to add to it.
func lastRelaySteps(o *Observed, _ Wanted) []Step {
	steps := []Step{{"relay", RelayCounters{}}}
	if len(o.Notes.Streams) == 0 && o.Notes.tally.count > 0 && !o.notesInDoubt {
		steps = append(steps, Step{"forget the tally", WriteNotes{Delete: o.Notes.tally.entries()}})
	}
	return o.untilFailure(steps...)
}
