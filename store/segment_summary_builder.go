package store

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/store/internal/summary"
)

const (
	// partShare is the part of a segment's size limit that its filter may take, and so may its flows and its flows by second.
	partShare = 64
	// secondsShare is the part of a segment's own size that its flows by second may take. Slow or short flows would take more.
	secondsShare = 32
	// maxSegmentTotals bounds the memory for a segment's totals. A segment that reaches it is finished.
	maxSegmentTotals = 1 << 17
	// leastPortsJoined is how many ports a switch must have in a usual second for totals by switch to be worth their room.
	leastPortsJoined = 4
	// usualStretchSize is about the bytes that a stretch takes in an outline.
	usualStretchSize = 48
)

// summaryBuilder gathers the summary of the segment that is being written.
type summaryBuilder struct {
	filter      *summary.FilterBuilder
	flows       *summary.FlowsBuilder
	flowSeconds *summary.FlowSecondsBuilder
	maxPartSize int64
	totals      summary.TotalsBuilder

	stretches stretchMerger
	versions  recordVersions
	ledgers   int

	// partial means that the segment has records that the summary does not cover.
	partial bool
}

func newSummaryBuilder(sizeLimit int64) *summaryBuilder {
	size := sizeLimit / partShare
	return &summaryBuilder{
		filter:      summary.NewFilterBuilder(size),
		flows:       summary.NewFlowsBuilder(size),
		flowSeconds: summary.NewFlowSecondsBuilder(size),
		maxPartSize: size,
	}
}

// add takes in a block that the segment has been given.
func (s *summaryBuilder) add(b *encodedBlock) {
	if b.header.kind == kindLedger {
		s.ledgers++
	}
	if s.hasOutline() {
		s.stretches.add(b.runs)
	}
	if b.header.encoding != encodingFlows {
		s.partial = s.partial || b.header.records > 0
		return
	}
	s.filter.Add(b.Hashes)
	s.flows.Add(&b.Flows, b.switches)
	s.flowSeconds.Add(&b.Flows, b.switches)
	s.totals.Add(b.Totals, b.switches)
	s.versions |= versionsOf(b.Totals)
}

// hasOutline is false for a segment with too many gaps for one.
func (s *summaryBuilder) hasOutline() bool { return len(s.stretches.runs) <= blockRuns }

// maxSize is about the most bytes that the summary can take.
func (s *summaryBuilder) maxSize() int64 {
	size := 3*s.maxPartSize + int64(s.totals.Len()+s.totals.Len()/leastPortsJoined)*summary.MaxTotalSize
	if s.hasOutline() {
		size += int64(len(s.stretches.runs)) * usualStretchSize
	}
	return size
}

func (s *summaryBuilder) isFull() bool { return s.totals.Len() >= maxSegmentTotals }

// finish calls write with each part of the summary of a segment whose blocks end at the offset end.
func (s *summaryBuilder) finish(end int64, write func(kind blockKind, data []byte)) {
	if s.partial {
		return
	}
	// This goes first, since a reader looks for the summary in only as many of the last blocks as it knows kinds.
	flowSeconds := s.flowSeconds.Finish()
	if flowSeconds != nil && int64(len(flowSeconds)) <= end/secondsShare {
		write(kindFlowSeconds, flowSeconds)
	}
	write(kindTotals, s.totals.Finish())
	bySwitch := s.totals.BySwitch()
	if bySwitch.Len() <= s.totals.Len()/leastPortsJoined {
		write(kindSwitchTotals, bySwitch.Finish())
	}
	filter := s.filter.Finish()
	if filter != nil {
		write(kindFilter, filter)
	}
	flows := s.flows.Finish()
	if flows != nil {
		write(kindFlows, flows)
	}
	if s.hasOutline() {
		outline := binary.AppendUvarint(nil, uint64(s.versions))
		outline = binary.AppendUvarint(outline, uint64(s.ledgers))
		outline = binary.AppendUvarint(outline, uint64(end))
		write(kindOutline, appendRuns(outline, s.stretches.runs))
	}
}
