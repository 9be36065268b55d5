package store

import "github.com/ringtap/ringtap/store/internal/codec"

// This file is outlines: what a block or a segment holds of each stream, for a reader that wants none of its records.

// Stretch is a gap, and the records of its stream from there to the next missing one.
// Records that were left out by choice end no stretch: wherever they lay, they count in its gap.
type Stretch struct {
	Run
	Records uint64
	Gap     Gap
	// The gap lies between the wall times GapFrom and From, and the records between From and To.
	GapFrom, From, To int64
}

// recordVersions has a bit for each version that some records have.
type recordVersions uint16

func versionsOf(totals []codec.Total) (versions recordVersions) {
	for i := range totals {
		versions |= 1 << (totals[i].Kind >> 4)
	}
	return versions
}

// allKnown reports whether this package can read every one of them.
func (v recordVersions) allKnown() bool {
	var r Record
	for version := range byte(16) {
		r[offFlags] = version << 4
		if v>>version&1 != 0 && !r.Known() {
			return false
		}
	}
	return true
}

// stretchMerger joins the runs of each stretch into one.
type stretchMerger struct {
	runs   []blockRun
	latest map[uint32]int // the index of each epoch's last run
}

func (m *stretchMerger) reset() {
	m.runs = m.runs[:0]
	clear(m.latest)
}

func (m *stretchMerger) add(runs []blockRun) {
	if m.latest == nil {
		m.latest = map[uint32]int{}
	}
	for i := range runs {
		run := &runs[i]
		index, known := m.latest[run.Epoch]
		if !known || !run.continues(&m.runs[index]) {
			m.latest[run.Epoch] = len(m.runs)
			m.runs = append(m.runs, *run)
			continue
		}
		joined := &m.runs[index]
		joined.Gap.Skipped += run.Gap.Skipped
		joined.First += run.Gap.Skipped
		joined.count += run.count
		joined.lastTime = run.lastTime
	}
}

// appendStretches appends runs that are whole stretches.
func appendStretches(stretches []Stretch, runs []blockRun) []Stretch {
	for i := range runs {
		run := &runs[i]
		s := Stretch{Run: run.numbers(), Records: uint64(run.count), Gap: run.Gap, To: run.lastTime}
		s.GapFrom, s.From = run.gapSpan()
		stretches = append(stretches, s)
	}
	return stretches
}

// Outline returns the block's stretches, which are valid until buffer is used again, and decodes nothing.
// If the block keeps no outline, has records that are not Known, or has gone, ok is false, and only Read can
// tell. So it is with an error. The errors are those of Read.
func (b Block) Outline(buffer *BlockBuffer) (stretches []Stretch, ok bool, err error) {
	onlyGaps := b.ref.encoding == encodingPlain && b.Len() == 0
	if b.ref.kind != kindRecords || b.ref.encoding != encodingFlows && !onlyGaps {
		return nil, false, nil
	}
	if err := b.readRuns(buffer); err != nil {
		return nil, false, b.asDamage(err)
	}
	if !buffer.versions.allKnown() {
		return nil, false, nil
	}
	buffer.merger.reset()
	buffer.merger.add(buffer.runs)
	buffer.stretches = appendStretches(buffer.stretches[:0], buffer.merger.runs)
	return buffer.stretches, true, nil
}
