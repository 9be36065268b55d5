package scan

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/ringtap/ringtap/store"
)

// Imported captures can be of any time, whatever their segments' numbers. This file has a walk visit their blocks in order of time.

// track is segments that must be visited in their own order: those of one capture, or all that were collected.
type track struct {
	segments []*walkedSegment
	// time is when its next item starts, in ns since the Unix epoch. Before the track is begun, it is no later than that.
	time int64

	// These are set once it is begun.
	item item
	next func() (item, bool)
	stop func()
	err  error
}

func (s *walkedSegment) isImported() bool { return s.Origin != store.Collected }

// tracks returns the collected segments, and then the captures by their times.
func (w *walk) tracks() []*track {
	collected := &track{time: math.MinInt64}
	var captures []*track
	for i := range w.segments {
		s := &w.segments[i]
		if !s.isImported() {
			collected.segments = append(collected.segments, s)
			continue
		}
		if s.Origin == store.StartsImport || len(captures) == 0 {
			from, _ := s.Span()
			captures = append(captures, &track{time: from.UnixNano()})
		}
		capture := captures[len(captures)-1]
		capture.segments = append(capture.segments, s)
	}
	slices.SortStableFunc(captures, earlierTrack)
	return slices.Insert(captures, 0, collected)
}

func earlierTrack(a, b *track) int { return cmp.Compare(a.time, b.time) }

// visitByTime visits the items of tracks that are in order of time. It always goes on with the track whose next block starts first.
func (w *walk) visitByTime(waiting []*track, visit func(item) error) error {
	var begun []*track
	defer func() {
		for _, t := range begun {
			t.stop()
		}
	}()
	for len(waiting)+len(begun) > 0 {
		var t *track
		if len(begun) > 0 {
			t = slices.MinFunc(begun, earlierTrack)
		}
		if t == nil || len(waiting) > 0 && waiting[0].time < t.time {
			t = waiting[0]
			waiting = waiting[1:]
			w.begin(t)
			begun = append(begun, t)
		} else if err := visit(t.item); err != nil {
			return err
		}

		if t.advance() {
			continue
		}
		if t.err != nil {
			return t.err
		}
		begun = slices.DeleteFunc(begun, func(other *track) bool { return other == t })
	}
	return nil
}

var errTrackStopped = errors.New("the track was stopped")

func (w *walk) begin(t *track) {
	t.next, t.stop = iter.Pull(func(yield func(item) bool) {
		t.err = w.visitSegments(t.segments, func(it item) error {
			if !yield(it) {
				return errTrackStopped
			}
			return nil
		})
	})
}

// advance takes the track's next item, and reports whether there is one. An item that is no block has the time of the one before.
func (t *track) advance() (more bool) {
	t.item, more = t.next()
	stored, isStored := t.item.block.(store.Block)
	if isStored {
		from, _ := stored.Span()
		t.time = from.UnixNano()
	}
	return more
}

// hasOverlaps reports whether a flow's records may alternate between streams, so that only a merge by time has them in order.
func (s *Source) hasOverlaps() bool {
	return s.history != nil && !s.isStep && s.history.Disorder().Overlaps
}

// wholeSince takes the time of a history's first block, after older segments have been removed, and returns the time from
// which on nothing was removed. That is later if the segments are out of order, since those that went may then be of any earlier time.
func (s *Source) wholeSince(firstBlock time.Time) time.Time {
	disorder := s.history.Disorder()
	latest := time.Unix(0, disorder.Latest)
	if disorder.Through == 0 || firstBlock.After(latest) {
		return firstBlock
	}
	return latest
}

// noteCapture takes a ledger. A capture's times may go backwards, so its runs' first and last times need not span it.
func (n *numbering) noteCapture(s *store.ClosedStream) {
	if s.Capture != nil {
		n.coverage.Span = n.coverage.Span.With(ThroughTimes(s.Opened, s.Closed))
	}
}
