package query

import (
	"cmp"
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

// Timeline asks how one connection went over time.
type Timeline struct {
	// Connection is one that Connections found in the same source.
	Connection ConnectionID
	// From and To, unless they are zero, narrow what is shown. The connection is still followed from its start.
	From, To time.Time
	// Step is the intervals' length, as in a Series. Zero picks a round one for up to 20 intervals.
	Step time.Duration
	// MaxSegments is how many single segments to keep, at most. Zero keeps none.
	MaxSegments int
	// Memory caps the intervals and the segments, in bytes. Zero means DefaultMemory.
	Memory int64
}

// TimelineResult is a connection's intervals in order of time, and its segments in the order of their records.
type TimelineResult struct {
	Step      time.Duration
	Intervals []TimelineInterval
	// Segments are all SegmentCount of them if there is room. Otherwise the most common kinds are thinned
	// out evenly, so that retransmissions and round trips are the last to go.
	Segments     []tcptrack.SeenSegment
	SegmentCount uint64
	Coverage     *scan.Coverage
}

// TimelineInterval is one step of a connection.
type TimelineInterval struct {
	// Start is in ns since the Unix epoch. Length is the step, less what lies outside the connection or the time range.
	Start  int64
	Length time.Duration

	Segments, Retransmissions uint64
	// Data is the payload that each side sent for the first time, by tcptrack.Side.
	Data [2]uint64
	// RTT is the mean of the round trips that ended here, and MaxRTT the longest. Both are -1 if none did.
	RTT, MaxRTT time.Duration
	// Window is the smallest that either side advertised, in bytes, or -1 if none is known.
	Window  int64
	Waits   tcptrack.Times
	Missing Missing

	roundTrips int64
}

// ErrNoSuchConnection means that the source does not hold a timeline's connection, or not any more.
var ErrNoSuchConnection = errors.New("the connection's first packet is not there")

// Run fails with a TooManyError, before it reads anything, if there would be too many intervals.
func (q Timeline) Run(ctx context.Context, source scan.Source) (TimelineResult, error) {
	id := &q.Connection
	memory := cmp.Or(q.Memory, DefaultMemory)
	r, err := q.newRecorder(memory / 4)
	if err != nil {
		return TimelineResult{}, err
	}

	var ends commonEnds
	ends.add(id.Client, id.Server)
	scope := scan.Scope{From: time.Unix(0, id.Start), To: time.Unix(0, id.End+1), Switches: []string{id.Switch}}
	scope.Filter, err = ends.filter()
	if err != nil {
		return TimelineResult{}, err
	}
	var found *view
	t := newViewTable(scope, memory/2)
	t.started = func(v *view) {
		sameEnds := v.id.Client == id.Client && v.id.Server == id.Server
		sameNetwork := v.id.VLAN == id.VLAN && v.id.Tagged == id.Tagged && v.id.Tunnel == id.Tunnel
		if found == nil && sameEnds && sameNetwork {
			found = v
			v.tracker.Trace = r
		}
	}
	coverage, err := t.fill(ctx, source)
	if err != nil {
		return TimelineResult{}, err
	}
	if found == nil {
		return TimelineResult{}, ErrNoSuchConnection
	}

	found.tracker.Finish()
	result := r.result()
	result.Coverage = coverage
	for i := range result.Intervals {
		result.Intervals[i].Missing = t.losses.missing(coverage, id.Switch, r.spanOf(i))
	}
	return result, nil
}

// newRecorder gives the intervals and the segments some memory each.
func (q *Timeline) newRecorder(memory int64) (*recorder, error) {
	const defaultIntervals = 20
	shown := scan.Scope{From: q.From, To: q.To}
	span := scan.Through(q.Connection.Start, q.Connection.End).Within(shown.Span())
	step := q.Step
	if step <= 0 {
		step = roundStep(span, defaultIntervals)
	}
	count := CountIntervals(span, step)
	limit := min(memory/int64(unsafe.Sizeof(TimelineInterval{})), MaxIntervals)
	if count > uint64(limit) {
		return nil, &TooManyError{What: CountedIntervals, Limit: limit, Step: roundStep(span, suggestedIntervals)}
	}

	r := &recorder{span: span, step: int64(step), intervals: make([]TimelineInterval, count)}
	r.maxSegments = int(min(int64(q.MaxSegments), memory/keptSegmentBytes))
	for i := range r.intervals {
		r.intervals[i] = TimelineInterval{Start: intervalStart(span.From, r.step) + int64(i)*r.step, MaxRTT: -1, Window: -1}
		r.intervals[i].Length = time.Duration(r.spanOf(i).To - r.spanOf(i).From)
	}
	return r, nil
}
