package query

import (
	"cmp"
	"slices"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// lossLog keeps each switch's gaps, to bound the records that are missing from spans which are not known beforehand.
// When its memory is full it joins neighbouring gaps, which can only raise a bound.
type lossLog struct {
	bySwitch     map[string]*switchLosses
	count, limit int
	// perEntry is how many gaps are joined in one entry.
	perEntry int
}

type switchLosses struct {
	gaps   []loggedGap
	inLast int // the gaps that the last entry has
	// These are made at the first question. starts and ends are in order of time, each with the records of all gaps up to it.
	starts, ends []loggedEdge
	doubts       doubts
	indexed      bool
}

type loggedGap struct {
	scan.Span
	records uint64
}

type loggedEdge struct {
	time    int64
	records uint64
}

func newLossLog(memory int64) *lossLog {
	const gapBytes = 80 // in a list that has just grown, and as two edges
	return &lossLog{bySwitch: map[string]*switchLosses{}, limit: int(memory / gapBytes), perEntry: 1}
}

func (l *lossLog) of(switchName string) *switchLosses {
	if l.bySwitch[switchName] == nil {
		l.bySwitch[switchName] = new(switchLosses)
	}
	return l.bySwitch[switchName]
}

func (l *lossLog) add(gap *scan.Gap) {
	records, span := missingIn(gap)
	if records == 0 {
		return
	}
	own := l.of(gap.Switch)
	if len(own.gaps) == 0 || own.inLast == l.perEntry {
		own.gaps = append(own.gaps, loggedGap{})
		own.inLast = 0
		l.count++
	}
	own.gaps[len(own.gaps)-1].join(loggedGap{Span: span, records: records})
	own.inLast++
	if l.count > max(l.limit, 2*len(l.bySwitch)) {
		l.halve()
	}
}

func (g *loggedGap) join(other loggedGap) {
	g.Span = g.With(other.Span)
	g.records += other.records
}

// halve joins each entry with its neighbour.
func (l *lossLog) halve() {
	l.perEntry *= 2
	l.count = 0
	for _, s := range l.bySwitch {
		var joined []loggedGap
		for two := range slices.Chunk(s.gaps, 2) {
			if len(two) == 2 {
				two[0].join(two[1])
			}
			joined = append(joined, two[0])
		}
		s.gaps = joined
		l.count += len(joined)
	}
}

// missing bounds a span's missing records from above. No gap may be added afterwards.
func (l *lossLog) missing(c *scan.Coverage, switchName string, span scan.Span) Missing {
	s := l.of(switchName)
	if !s.indexed {
		s.starts = edgesOf(s.gaps, func(gap loggedGap) int64 { return gap.From })
		s.ends = edgesOf(s.gaps, func(gap loggedGap) int64 { return gap.To - 1 })
		s.doubts = doubtsOf(c, switchName)
		s.indexed = true
	}
	return Missing{AtMost: recordsBefore(s.starts, span.To) - recordsBefore(s.ends, span.From), Unbounded: s.doubts.overlap(span)}
}

func edgesOf(gaps []loggedGap, timeOf func(loggedGap) int64) []loggedEdge {
	edges := make([]loggedEdge, len(gaps))
	for i, gap := range gaps {
		edges[i] = loggedEdge{time: timeOf(gap), records: gap.records}
	}
	slices.SortFunc(edges, func(a, b loggedEdge) int { return cmp.Compare(a.time, b.time) })
	for i := 1; i < len(edges); i++ {
		edges[i].records += edges[i-1].records
	}
	return edges
}

// recordsBefore counts the records of the gaps that have their edge before a time.
func recordsBefore(edges []loggedEdge, time int64) uint64 {
	before, _ := slices.BinarySearchFunc(edges, time, func(e loggedEdge, time int64) int { return cmp.Compare(e.time, time) })
	if before == 0 {
		return 0
	}
	return edges[before-1].records
}
