package store

import (
	"slices"

	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/summary"
)

// SegmentFlows is the flows of all blocks of a segment, added up. It has far fewer than their own tables.
type SegmentFlows struct {
	block    Block
	switches []string
	pages    [][]byte
}

// HasFlows reports whether the segment's index lists its flows, and reads nothing.
func (s *Segment) HasFlows() bool { return s.summaryBlock(kindFlows).ref.kind == kindFlows }

// Flows reads the flows of the whole segment, whatever positions Segments was given. It returns nil if the
// segment keeps none, or if there is an error, and then only its blocks can tell. The errors are those of Block.Read.
func (s *Segment) Flows() (*SegmentFlows, error) {
	f := &SegmentFlows{block: s.summaryBlock(kindFlows)}
	ok, err := s.readSummary(kindFlows, func(packed []byte) (err error) {
		f.switches, f.pages, err = summary.ReadFlows(slices.Clone(packed))
		return err
	})
	if !ok {
		return nil, err
	}
	return f, nil
}

// Each calls visit with each flow until that returns false. The flow is valid until visit returns.
// A key can come more than once, each time with some of its packets. The error is a DamageError.
func (f *SegmentFlows) Each(visit func(*Flow) bool) error {
	for _, page := range f.pages {
		more, err := visitTable(page, nil, codec.MaxRecords, f.switches, visit)
		if err != nil || !more {
			return f.block.asDamage(err)
		}
	}
	return nil
}
