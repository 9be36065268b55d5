package scan

import (
	"math"
	"slices"
	"time"

	"github.com/ringtap/ringtap/store"
)

// This file decides which blocks of a history a scan reads, and finds where blocks may be missing.

// breach is a place where blocks may be missing: after a segment that has no index, or where one is gone.
type breach struct {
	// from and to bound the times of those blocks, in ns since the Unix epoch. to is 0 if it is unknown.
	from, to     int64
	goneSegments uint64
	// unfinished means that the segment before it has no index, and will get none.
	unfinished bool
	// vanished is the segment that went under the scan, or 0. Each of its blocks has a breach.
	vanished uint64
}

// walk is one scan's way through the segments of a history.
type walk struct {
	scope        *Scope
	after, until store.Position
	segments     []walkedSegment
	ending
	// endsEarly means that the history's last writer did not finish it, or that its end has gone.
	endsEarly bool
}

type walkedSegment struct {
	store.Segment
	listed  bool
	blocks  []store.Block
	damaged []*store.DamageError
	// breachAfter is set if that breach may lie in the time range. besideBreach is then set for its neighbours.
	breachAfter  *breach
	besideBreach bool
}

// newWalk lists the segments. Two empty ones stand for the start and the end, so that every breach follows a segment.
func newWalk(s Source, scope *Scope) (*walk, error) {
	segments, err := s.history.Segments(s.after, s.until)
	if err != nil {
		return nil, err
	}
	w := &walk{scope: scope, after: s.after, until: s.until}
	first, err := firstSegment(s, segments)
	if err != nil {
		return nil, err
	}
	last := s.until.Segment
	for _, segment := range segments {
		last = max(last, segment.Number)
	}
	if s.after.Offset > 0 && (len(segments) == 0 || segments[0].Number != first || segments[0].Empty) {
		// The start lay in a segment that has gone. All of it may have been read before.
		w.add(store.Segment{Number: first}, true)
	} else {
		w.add(store.Segment{Number: first - 1, Finished: true}, true)
	}

	for _, segment := range segments {
		if !segment.Empty {
			w.add(segment, false)
		}
	}
	newest := &w.segments[len(w.segments)-1]
	stillGrows := newest.Growing || s.until.Segment != 0
	w.endsEarly = newest.Number < last || !newest.Finished && !stillGrows
	w.add(store.Segment{Number: max(last, newest.Number) + 1, Finished: true}, true)
	return w, w.findBreaches()
}

// firstSegment returns the number that a scan should start with. A cap removes the oldest segments, which is no breach.
func firstSegment(s Source, listed []store.Segment) (uint64, error) {
	if s.after.Segment > 0 {
		return s.after.Segment, nil
	}
	if len(listed) > 0 {
		return max(listed[0].Number, 1), nil
	}
	if s.until.Segment > 0 {
		return s.until.Segment, nil
	}
	newest, err := s.history.Newest()
	return newest + 1, err
}

func (w *walk) add(segment store.Segment, standIn bool) {
	w.segments = append(w.segments, walkedSegment{Segment: segment, listed: standIn})
}

// list lists a segment's blocks, once.
func (s *walkedSegment) list() (err error) {
	if !s.listed {
		s.listed = true
		s.blocks, err = s.Blocks(func(e *store.DamageError) { s.damaged = append(s.damaged, e) })
	}
	return err
}

func (w *walk) findBreaches() error {
	end := len(w.segments) - 1
	for i := range end {
		gone := w.segments[i+1].Number - w.segments[i].Number - 1
		whole := gone == 0 && (w.segments[i].Finished || w.segments[i].Growing)
		if i+1 == end {
			whole = !w.endsEarly
		}
		if whole {
			continue
		}
		if err := w.placeBreach(i, gone); err != nil {
			return err
		}
	}
	return nil
}

// placeBreach finds the times of the breach after segment i, from the nearest records on either side.
func (w *walk) placeBreach(i int, gone uint64) error {
	before, lastBlock, err := w.nearestCollected(i, -1)
	if err != nil {
		return err
	}
	after, firstBlock, err := w.nearestCollected(i+1, +1)
	if err != nil {
		return err
	}

	b := breach{from: math.MinInt64, to: math.MaxInt64, goneSegments: gone}
	b.unfinished = !w.segments[i].Finished && !w.segments[i].Growing
	if lastBlock != nil {
		from, _ := lastBlock.Span()
		b.from = from.UnixNano()
	}
	if firstBlock != nil {
		_, to := firstBlock.Span()
		b.to = to.UnixNano()
	}
	ofAnyTime := w.segments[i].isImported() || gone > 0 && w.segments[i+1].isImported()
	if ofAnyTime {
		b.from, b.to = 0, math.MaxInt64
		before, after = i, i+1
	}
	if !w.scope.overlaps(min(b.from, b.to), max(b.from, b.to)) {
		return nil
	}
	if lastBlock == nil {
		b.from = 0 // a time that can be shown
	}
	w.segments[i].breachAfter = &b
	for j := before; j <= after; j++ {
		w.segments[j].besideBreach = true
	}
	return nil
}

// nearestCollected is nearestRecords, and passes over imported segments, whose times say nothing of their neighbours'.
func (w *walk) nearestCollected(i, direction int) (segment int, found *store.Block, err error) {
	return w.nearestRecords(i, direction, (*walkedSegment).isImported)
}

// nearestRecords goes from segment i in a direction to the first block of records, which is nil if there is none.
// It passes over the segments that passOver chooses, unless that is nil.
func (w *walk) nearestRecords(i, direction int, passOver func(*walkedSegment) bool) (segment int, found *store.Block, err error) {
	for ; i >= 0 && i < len(w.segments); i += direction {
		if passOver != nil && passOver(&w.segments[i]) {
			continue
		}
		if err := w.segments[i].list(); err != nil {
			return 0, nil, err
		}
		inOrder := slices.All(w.segments[i].blocks)
		if direction < 0 {
			inOrder = slices.Backward(w.segments[i].blocks)
		}
		for _, b := range inOrder {
			if !b.HasLedger() {
				return i, &b, nil
			}
		}
	}
	return i - direction, nil, nil
}

// olderRemoved reports whether the history has lost its first segments.
func (w *walk) olderRemoved() bool { return w.segments[0].Number > 0 }

// oldest returns the time from which the history has records, or zero if it has none.
func (w *walk) oldest() (oldest time.Time, err error) {
	_, first, err := w.nearestRecords(0, +1, nil)
	if first == nil {
		return time.Time{}, err
	}
	oldest, _ = first.Span()
	if w.olderRemoved() {
		return oldest, nil // a segment's span takes in its ledgers, which reach back past what was removed
	}
	for _, s := range w.segments[1 : len(w.segments)-1] {
		from, _ := s.Span()
		if s.Finished && from.Before(oldest) {
			oldest = from
		}
	}
	return oldest, nil
}

// run calls visit with each item in turn.
func (w *walk) run(visit func(item) error) error {
	visit = withoutRepeatedSkips(visit)
	tracks := w.tracks()
	if len(tracks) == 1 {
		return w.visitSegments(tracks[0].segments, visit)
	}
	return w.visitByTime(tracks, visit)
}

func (w *walk) visitSegments(segments []*walkedSegment, visit func(item) error) error {
	for _, s := range segments {
		if err := w.visitSegment(s, visit); err != nil {
			return err
		}
		s.blocks = nil
		if s.breachAfter == nil {
			continue
		}
		if err := visit(item{breach: s.breachAfter}); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) visitSegment(s *walkedSegment, visit func(item) error) error {
	from, to := s.Span()
	outOfRange := s.Finished && !w.scope.overlaps(from.UnixNano(), to.UnixNano())
	if outOfRange && !s.besideBreach && !s.listed {
		w.skipped = w.skipped.With(ThroughTimes(from, to))
		return visit(item{skip: true})
	}
	ruledOut := !s.Empty && w.scope.rulesOut(&s.Segment)
	if len(s.damaged) > 0 {
		return w.visitBlocks(s, item{ruledOut: ruledOut}, visit)
	}
	digest := w.summarize(&s.Segment, ruledOut)
	if digest != nil {
		return w.visitSummarized(s, digest, visit)
	}
	if ruledOut || w.scope.holds(from, to) {
		return w.visitBlocks(s, item{ruledOut: ruledOut}, visit)
	}
	return w.visitCut(s, visit)
}

// visitCut visits a segment that reaches out of the time range.
func (w *walk) visitCut(s *walkedSegment, visit func(item) error) error {
	if err := s.list(); err != nil {
		return err
	}
	digest, summed := w.summarizeSeconds(&s.Segment)
	if digest == nil || s.Empty || len(s.damaged) > 0 {
		return w.visitBlocks(s, item{}, visit)
	}
	if err := w.visitDigest(digest, visit); err != nil {
		return err
	}
	return w.visitBlocks(s, item{summed: summed}, visit)
}

func (w *walk) visitDigest(d *segmentDigest, visit func(item) error) error {
	if err := visit(item{digest: d.part}); err != nil {
		return err
	}
	for _, set := range d.flows {
		if err := w.visitFlows(set, visit); err != nil {
			return err
		}
	}
	return nil
}

// visitSummarized visits a segment whose records need no reading.
func (w *walk) visitSummarized(s *walkedSegment, d *segmentDigest, visit func(item) error) error {
	if err := w.visitDigest(d, visit); err != nil {
		return err
	}
	if d.outline.Ledgers > 0 {
		if err := s.list(); err != nil {
			return err
		}
		s.blocks = slices.DeleteFunc(s.blocks, func(b store.Block) bool { return !b.HasLedger() })
		if err := w.visitBlocks(s, item{}, visit); err != nil {
			return err
		}
	}
	w.reach(d.outline.End)
	return nil
}

// visitBlocks visits a segment's blocks. Each one's item starts as a copy of common.
func (w *walk) visitBlocks(s *walkedSegment, common item, visit func(item) error) error {
	from, to := s.Span()
	if err := s.list(); err != nil {
		return err
	}
	if s.Empty {
		return visit(item{breach: &breach{from: from.UnixNano(), goneSegments: 1}})
	}
	for _, e := range s.damaged {
		if err := visit(item{damage: e}); err != nil {
			return err
		}
	}
	if len(s.damaged) > 0 {
		damaged := breach{from: from.UnixNano()}
		if s.Finished {
			damaged.to = to.UnixNano()
		}
		if err := visit(item{breach: &damaged}); err != nil {
			return err
		}
	}

	for _, b := range s.blocks {
		from, to := b.Span()
		it := common
		it.block = b
		if !w.scope.overlaps(from.UnixNano(), to.UnixNano()) {
			it.numbersOnly = true
		}
		if it.numbersOnly && !s.besideBreach {
			it = item{skip: true}
			w.skipped = w.skipped.With(ThroughTimes(from, to))
		} else {
			w.reach(b.End())
		}
		if err := visit(it); err != nil {
			return err
		}
	}
	return nil
}

// reach moves the walk's end on to a position, unless it is past that.
func (w *walk) reach(p store.Position) {
	if w.end.Before(p) {
		w.end = p
	}
}

// withoutRepeatedSkips passes items on, but only the first of a run of skips.
func withoutRepeatedSkips(visit func(item) error) func(item) error {
	skipping := false
	return func(it item) error {
		repeated := it.skip && skipping
		skipping = it.skip
		if repeated {
			return nil
		}
		return visit(it)
	}
}
