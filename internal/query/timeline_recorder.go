package query

import (
	"cmp"
	"slices"
	"time"
	"unsafe"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

// recorder gathers a timeline from what a tracker finds in some span.
type recorder struct {
	span      scan.Span
	step      int64
	intervals []TimelineInterval

	// kinds has the segments of each side: the plain ones, those that end a round trip, and the retransmissions.
	kinds             [2 * 3]thinnedSegments
	seen              uint64
	kept, maxSegments int
}

// thinnedSegments has one in 1<<thinning of the segments of a kind.
type thinnedSegments struct {
	segments []keptSegment
	seen     uint64
	thinning uint8
}

type keptSegment struct {
	tcptrack.SeenSegment
	number uint64
}

// keptSegmentBytes is what a segment takes in a list that has just grown, in the joined list, and in the result.
const keptSegmentBytes = 4 * int64(unsafe.Sizeof(keptSegment{}))

func (r *recorder) spanOf(interval int) scan.Span {
	start := r.intervals[interval].Start
	return scan.Span{From: start, To: start + r.step}.Within(r.span)
}

func (r *recorder) intervalAt(t int64) int { return int((t - r.intervals[0].Start) / r.step) }

// Wait implements tcptrack.Trace.
func (r *recorder) Wait(from, to int64, limit tcptrack.Limit) {
	wait := scan.Span{From: from, To: to}.Within(r.span)
	if wait.Empty() {
		return
	}
	for i := r.intervalAt(wait.From); i <= r.intervalAt(wait.To-1); i++ {
		part := wait.Within(r.spanOf(i))
		r.intervals[i].Waits[limit] += time.Duration(part.To - part.From)
	}
}

// Segment implements tcptrack.Trace.
func (r *recorder) Segment(s tcptrack.SeenSegment) {
	if s.Time < r.span.From || s.Time >= r.span.To {
		return
	}
	v := &r.intervals[r.intervalAt(s.Time)]
	v.Segments++
	v.Data[s.From] += uint64(s.NewData)
	if s.Retransmission {
		v.Retransmissions++
	}
	if s.RTT >= 0 {
		v.roundTrips++
		v.RTT += s.RTT
		v.MaxRTT = max(v.MaxRTT, s.RTT)
	}
	if s.Window >= 0 && (v.Window < 0 || s.Window < v.Window) {
		v.Window = s.Window
	}
	r.seen++
	if r.maxSegments > 0 {
		r.keep(&s)
	}
}

func (r *recorder) keep(s *tcptrack.SeenSegment) {
	kind := &r.kinds[s.From]
	if s.Retransmission {
		kind = &r.kinds[4+s.From]
	} else if s.RTT >= 0 {
		kind = &r.kinds[2+s.From]
	}
	if kind.seen%(1<<kind.thinning) == 0 {
		kind.segments = append(kind.segments, keptSegment{SeenSegment: *s, number: r.seen})
		r.kept++
	}
	kind.seen++
	if r.kept > r.maxSegments {
		r.thin()
	}
}

// thin drops every other segment of the kind that has most.
func (r *recorder) thin() {
	most := &r.kinds[0]
	for i := range r.kinds {
		if len(r.kinds[i].segments) > len(most.segments) {
			most = &r.kinds[i]
		}
	}
	var left []keptSegment
	for i := 0; i < len(most.segments) && len(most.segments) > 1; i += 2 {
		left = append(left, most.segments[i])
	}
	r.kept -= len(most.segments) - len(left)
	most.segments = left
	most.thinning++
}

func (r *recorder) result() TimelineResult {
	for i := range r.intervals {
		v := &r.intervals[i]
		if v.roundTrips == 0 {
			v.RTT = -1
		} else {
			v.RTT /= time.Duration(v.roundTrips)
		}
	}

	all := make([]keptSegment, 0, r.kept)
	for i := range r.kinds {
		all = append(all, r.kinds[i].segments...)
	}
	slices.SortFunc(all, func(a, b keptSegment) int { return cmp.Compare(a.number, b.number) })
	result := TimelineResult{Step: time.Duration(r.step), Intervals: r.intervals, SegmentCount: r.seen}
	result.Segments = make([]tcptrack.SeenSegment, len(all))
	for i := range all {
		result.Segments[i] = all[i].SeenSegment
	}
	return result
}
