package scan

import (
	"math"
	"slices"
)

// A source has its records in the order of collection, where one stream may be some blocks behind another.
// This file says how far to read ahead to put them in order of time.

const (
	// lookaheadBlocks is shared by the sources of a merge, and each gets at least minLookahead.
	lookaheadBlocks, minLookahead = 8, 2
	// blockRecords is the most records that a block has.
	blockRecords = 65536
)

// lookahead follows the times of one source's latest blocks.
type lookahead struct {
	blocks int
	starts []int64 // the earliest time in each of those
	// passed is the earliest of starts, once there are enough. Records before it are taken to have all come.
	passed int64
	// held is the weight of the source's parts whose records wait for their turn.
	held int
}

func newLookahead(sources int) lookahead {
	return lookahead{blocks: max(lookaheadBlocks/sources, minLookahead), passed: math.MinInt64}
}

// note takes the source's next part.
func (l *lookahead) note(p *Part) {
	if len(p.runs) == 0 {
		return
	}
	start := int64(math.MaxInt64)
	for i := range p.runs {
		start = min(start, p.runs[i].first)
	}
	if len(l.starts) == l.blocks {
		l.starts = slices.Delete(l.starts, 0, 1)
	}
	l.starts = append(l.starts, start)
	if len(l.starts) == l.blocks {
		l.passed = slices.Min(l.starts)
	}
}

// horizon returns the time up to which records can go out without reading more of the source. Where the
// streams' clocks disagree, records would pile up behind it, so it is lifted while the source holds too much.
func (l *lookahead) horizon() int64 {
	if l.held > (l.blocks+1)*blockRecords {
		return math.MaxInt64
	}
	return l.passed
}

// weightOf returns how many records a part has memory for. One that was decoded here has its whole block's.
func weightOf(p *Part) (records int) {
	if len(p.runs) > 0 {
		return blockRecords
	}
	for i := range p.Batches {
		records += p.Batches[i].Len()
	}
	return records
}
