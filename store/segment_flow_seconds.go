package store

import (
	"slices"

	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/summary"
)

// FlowSecond is some or all of a segment's flows in one second, with their maxima.
type FlowSecond struct {
	// Second is the records' wall time, in whole seconds since the Unix epoch.
	Second int64

	block    Block
	switches []string
	page     summary.SecondPage
}

// FlowSeconds reads the flows of each second of the whole segment, whatever positions Segments was given. A second can
// come more than once, each time with some of its packets. It returns nil if the segment keeps none, or
// if there is an error, and then only its blocks can tell. The errors are those of Block.Read.
func (s *Segment) FlowSeconds() (seconds []FlowSecond, err error) {
	block := s.summaryBlock(kindFlowSeconds)
	ok, err := s.readSummary(kindFlowSeconds, func(packed []byte) error {
		switches, pages, err := summary.ReadFlowSeconds(slices.Clone(packed))
		for _, page := range pages {
			seconds = append(seconds, FlowSecond{Second: page.Second, block: block, switches: switches, page: page})
		}
		return err
	})
	if !ok {
		return nil, err
	}
	return seconds, nil
}

// HasFlowSeconds reports whether the segment's index lists the flows of each second, and reads nothing.
func (s *Segment) HasFlowSeconds() bool {
	return s.summaryBlock(kindFlowSeconds).ref.kind == kindFlowSeconds
}

// Each calls visit with each flow until that returns false. The flow is valid until visit returns. The error is a DamageError.
func (f *FlowSecond) Each(visit func(*Flow) bool) error {
	_, err := visitTable(f.page.Table, f.page.Maxima, codec.MaxRecords, f.switches, visit)
	return f.block.asDamage(err)
}
