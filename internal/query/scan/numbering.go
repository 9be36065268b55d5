package scan

import (
	"cmp"
	"maps"
	"math"

	"github.com/ringtap/ringtap/store"
)

// Streams says how far each stream has come at some place in a history, by epoch.
// A stream leaves it with an exact ledger, since nothing follows that.
type Streams map[uint32]*Progress

// Progress is how far one stream has come.
type Progress struct {
	Switch string `json:"switch"`
	// Next is the number after the last that is accounted for, and At is its time in ns since the Unix epoch.
	Next uint64 `json:"next"`
	At   int64  `json:"at_ns"`
	// Closed means that a ledger has been seen.
	Closed bool `json:"closed"`
}

func (s Streams) clone() Streams {
	clone := Streams{}
	for epoch, p := range s {
		if p != nil {
			clone[epoch] = new(*p)
		}
	}
	return clone
}

// numbering follows each stream's numbers through a scan. The runs of a stream and their
// gaps leave no number out, so a number that is left out was removed, and one that comes twice counts once.
type numbering struct {
	scope    *Scope
	coverage *Coverage
	survey   *survey // nil for a disk buffer
	streams  Streams
	exact    map[uint32]bool // the epochs that have had an exact ledger
	// complete means that streams has every stream that came before.
	complete bool

	// broken means that blocks may be missing before this point, and segmentGone that some are.
	// brokenAt is the earliest time that they can have.
	broken, segmentGone bool
	brokenAt            int64
	lastGone            uint64 // the segment that was last counted as gone under the scan

	spans          map[uint32]streamSpan // by epoch
	inexactLedgers []*store.ClosedStream
	unknownLossOf  map[uint32]int // the index in the coverage's UnknownLosses, by epoch
}

// follow takes the next item and its part, and gives the part its gaps.
func (n *numbering) follow(it item, p *Part, damaged bool) {
	switch {
	case it.skip:
		clear(n.streams)
		n.complete = false
		n.broken = false
		n.segmentGone = false
	case it.breach != nil:
		n.noteBreach(*it.breach)
	case damaged || p.vanished:
		n.noteBreach(*breachOfUnread(it.block, p.vanished))
	}

	for i := range p.runs {
		n.followRun(p, &p.runs[i])
		n.noteRun(&p.runs[i])
	}
	if p.Ledger != nil && !p.Ledger.Exact {
		n.inexactLedgers = append(n.inexactLedgers, p.Ledger)
	}
	if p.Ledger != nil && p.Ledger.LossUnknown {
		n.noteUnknownLoss(p.Ledger.Switch, p.Ledger.Epoch, ThroughTimes(p.Ledger.Opened, p.Ledger.Closed))
	}
	if p.closing != nil {
		n.followLedger(p, p.closing)
		n.noteCapture(p.closing)
	}
}

func (n *numbering) noteBreach(b breach) {
	if b.vanished != 0 && b.vanished != n.lastGone {
		n.lastGone = b.vanished
		b.goneSegments++
	}
	if !n.broken {
		n.brokenAt = b.from
	}
	n.broken = true
	n.segmentGone = n.segmentGone || b.goneSegments > 0
	n.coverage.RemovedSegments += b.goneSegments
	n.coverage.doubt("", Through(b.from, cmp.Or(b.to, math.MaxInt64)))
	if b.unfinished {
		n.coverage.UnfinishedSegments++
	}
}

// breachOfUnread returns the breach that a block leaves if it was listed, and could not be read.
func breachOfUnread(b block, vanished bool) *breach {
	stored, _ := b.(store.Block) // no other kind can fail
	from, to := stored.Span()
	unread := &breach{from: from.UnixNano(), to: to.UnixNano()}
	if vanished {
		unread.vanished = stored.End().Segment
	}
	return unread
}

func (n *numbering) followRun(p *Part, r *run) {
	gapEnd := r.Start + r.gap.Len()
	hasRecords := r.End > gapEnd
	if !hasRecords && n.hasEnded(r.Epoch) {
		return
	}
	stream := n.arriveAt(p, r.Run, r.gapFrom)
	if hasRecords && gapEnd < stream.Next {
		stream.Next = r.Start // another stream with the same epoch
	}

	uncounted := gapEnd - min(gapEnd, stream.Next)
	gap := r.gap.Last(uncounted)
	if gap != (store.Gap{}) {
		n.keep(p, Gap{Switch: r.Switch, Epoch: r.Epoch, Next: gapEnd, From: r.gapFrom, To: r.first, Gap: gap})
	}
	if r.End >= stream.Next {
		stream.Next = r.End
		stream.At = r.last
	}
}

func (n *numbering) followLedger(p *Part, s *store.ClosedStream) {
	if n.hasEnded(s.Epoch) {
		return
	}
	booked := s.Sent - min(s.Sent, s.Pending)
	stream := n.arriveAt(p, store.Run{Switch: s.Switch, Epoch: s.Epoch, Start: booked}, s.Closed.UnixNano())
	stream.Closed = true
	if s.Exact {
		delete(n.streams, s.Epoch)
		n.exact[s.Epoch] = true
	}
}

// hasEnded reports whether a stream has had its exact ledger. Its books can come
// once more, if a segment took them after the scan had read the unwritten ones.
func (n *numbering) hasEnded(epoch uint32) bool { return n.exact[epoch] && n.streams[epoch] == nil }

// arriveAt brings a stream up to the start of a run, at the time at, and keeps what it skips as removed.
func (n *numbering) arriveAt(p *Part, r store.Run, at int64) *Progress {
	stream := n.streams[r.Epoch]
	isNew := stream == nil || stream.Switch != r.Switch
	if isNew {
		stream = &Progress{Switch: r.Switch, Next: r.Start, At: n.brokenAt}
		n.streams[r.Epoch] = stream
		// Its start may lie in the blocks that are missing, or else before the scan began.
		if n.segmentGone || n.broken && n.complete {
			stream.Next = 0
		}
	}
	if r.Start <= stream.Next {
		return stream
	}

	n.keep(p, Gap{
		Switch:  r.Switch,
		Epoch:   r.Epoch,
		Next:    r.Start,
		From:    min(stream.At, at),
		To:      max(stream.At, at),
		Removed: r.Start - stream.Next,
		atMost:  isNew && !n.complete,
	})
	stream.Next = r.Start
	return stream
}

// keep adds a gap to a part, if any of it lies in the time range.
func (n *numbering) keep(p *Part, gap Gap) {
	if !n.scope.overlaps(gap.From, gap.To) {
		return
	}
	from, to := n.scope.Bounds()
	beyondRange := gap.From < from || gap.To >= to
	if beyondRange && gap.Missed()+gap.Removed > 0 {
		gap.atMost = true
	}
	p.Gaps = append(p.Gaps, gap)
}

// unclosed returns the streams that have had no ledger.
func (n *numbering) unclosed() Streams {
	unclosed := maps.Clone(n.streams)
	maps.DeleteFunc(unclosed, func(_ uint32, p *Progress) bool { return p.Closed })
	return unclosed
}
