package summary

import (
	"encoding/binary"
	"math"

	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/column"
)

const (
	// pageFlows is the most flows in a page, so that the one being added to stays in the CPU's cache.
	pageFlows = 1 << 15
	// leastFlowsJoined is how many blocks a usual flow must be in for the pages to be worth their room.
	leastFlowsJoined = 3
)

// FlowsBuilder joins the blocks' tables of flows into a few pages, in bounded memory.
// A flow can be in several pages. A builder whose flows seldom repeat gives up.
type FlowsBuilder struct {
	maxSize  int64
	switches switchList
	page     *codec.JoinedTable // nil once the builder has given up

	pages     []byte
	pageCount int
	// added counts the flows of all blocks, and paged those of the pages that are packed.
	added, paged int
}

// NewFlowsBuilder returns a builder that gives up when its pages pass maxSize bytes.
func NewFlowsBuilder(maxSize int64) *FlowsBuilder {
	return &FlowsBuilder{maxSize: maxSize, page: new(codec.JoinedTable)}
}

// Add adds the flows of a block that has records, and the names of its switches.
func (b *FlowsBuilder) Add(flows *codec.Flows, switches []string) {
	if flows.Len() == 0 || len(b.switches.names)+len(switches) > math.MaxUint16 {
		b.giveUp()
	}
	if b.page != nil && b.page.Len()+flows.Len() > pageFlows {
		b.packPage()
	}
	if b.page == nil {
		return
	}
	b.page.Add(flows, b.switches.indexes(switches))
	b.added += flows.Len()
}

func (b *FlowsBuilder) giveUp() { *b = FlowsBuilder{} }

func (b *FlowsBuilder) packPage() {
	b.paged += b.page.Len()
	if b.paged*leastFlowsJoined > b.added {
		b.giveUp()
		return
	}
	packer, _ := packers.Get().(*column.Packer)
	defer packers.Put(packer)
	table := b.page.Flush(nil, packer)
	b.pages = appendSized(b.pages, table)
	b.pageCount++
	if int64(len(b.pages)) > b.maxSize {
		b.giveUp()
	}
}

// Finish returns the flows' bytes, or nil if there are none or the builder gave up. The builder cannot be used again.
func (b *FlowsBuilder) Finish() []byte {
	if b.page != nil && b.page.Len() > 0 {
		b.packPage()
	}
	if b.pageCount == 0 {
		return nil
	}
	packed := b.switches.appendTo(nil)
	packed = binary.AppendUvarint(packed, uint64(b.pageCount))
	return append(packed, b.pages...)
}

// ReadFlows takes apart some bytes from Finish. Each page is a part of them, and is laid out as a block's table of flows.
func ReadFlows(packed []byte) (switches []string, pages [][]byte, err error) {
	u, _ := unpackers.Get().(*column.Unpacker)
	defer unpackers.Put(u)
	u.Start(packed)
	switches = readSwitches(u, len(packed))
	for range u.Number(uint64(min(len(packed), column.MaxLen))) {
		pages = append(pages, takeSized(u, len(packed)))
	}
	return switches, pages, u.Finish()
}

// appendSized appends the size of a part, and the part.
func appendSized(packed, part []byte) []byte {
	return append(binary.AppendUvarint(packed, uint64(len(part))), part...)
}

// takeSized is the reverse of appendSized, for an unpacker that has size bytes in all.
func takeSized(u *column.Unpacker, size int) []byte { return u.Take(int(u.Number(uint64(size)))) }
