package summary

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/column"
)

// openSeconds is how many seconds take flows at once, since the streams of a history are not quite in step.
const openSeconds = 3

// FlowSecondsBuilder joins the blocks' flows into a page for each second, in bounded memory. A second can have several pages.
type FlowSecondsBuilder struct {
	maxSize  int64
	gaveUp   bool
	switches switchList
	// open has the pages that are not packed yet, the oldest first.
	open []*openPage

	pages     []byte
	pageCount int
}

type openPage struct {
	second int64
	flows  codec.JoinedTable
}

// NewFlowSecondsBuilder returns a builder that gives up when its pages pass maxSize bytes.
func NewFlowSecondsBuilder(maxSize int64) *FlowSecondsBuilder {
	return &FlowSecondsBuilder{maxSize: maxSize}
}

// Add adds the flows of a block that has records, and the names of its switches.
func (b *FlowSecondsBuilder) Add(flows *codec.Flows, switches []string) {
	tooManySwitches := len(b.switches.names)+len(switches) > math.MaxUint16
	if b.gaveUp || flows.Seconds() == 0 || tooManySwitches || int64(len(b.pages)) > b.maxSize {
		*b = FlowSecondsBuilder{gaveUp: true}
		return
	}
	indexes := b.switches.indexes(switches)
	for i := range flows.Seconds() {
		page := b.pageOf(flows.Second(i))
		if page.flows.Len()+flows.Len() > pageFlows {
			b.pack(page)
		}
		page.flows.AddSecond(flows, i, indexes)
	}
}

// pageOf returns the open page of a second. If there is none, the oldest makes way for it.
func (b *FlowSecondsBuilder) pageOf(second int64) *openPage {
	i := slices.IndexFunc(b.open, func(p *openPage) bool { return p.second == second })
	if i >= 0 {
		return b.open[i]
	}
	page := new(openPage)
	if len(b.open) == openSeconds {
		page = b.open[0]
		b.pack(page)
		b.open = slices.Delete(b.open, 0, 1)
	}
	page.second = second
	b.open = append(b.open, page)
	return page
}

// pack empties a page, which has flows.
func (b *FlowSecondsBuilder) pack(page *openPage) {
	packer, _ := packers.Get().(*column.Packer)
	defer packers.Put(packer)
	maxima := page.flows.AppendMaxima(nil, packer)
	table := page.flows.Flush(nil, packer)
	b.pages = binary.AppendUvarint(b.pages, uint64(page.second))
	b.pages = appendSized(b.pages, table)
	b.pages = appendSized(b.pages, maxima)
	b.pageCount++
}

// Finish returns the pages' bytes, or nil if there are none or the builder gave up. The builder cannot be used again.
func (b *FlowSecondsBuilder) Finish() []byte {
	for _, page := range b.open {
		b.pack(page)
	}
	if b.pageCount == 0 || int64(len(b.pages)) > b.maxSize {
		return nil
	}
	packed := b.switches.appendTo(nil)
	packed = binary.AppendUvarint(packed, uint64(b.pageCount))
	return append(packed, b.pages...)
}

// SecondPage is some flows of one second.
type SecondPage struct {
	// Second counts from the Unix epoch.
	Second int64
	// Table is laid out as a block's table of flows. Maxima is a column with a word for each of them.
	Table, Maxima []byte
}

// ReadFlowSeconds takes apart some bytes from Finish. The pages are parts of them.
func ReadFlowSeconds(packed []byte) (switches []string, pages []SecondPage, err error) {
	u, _ := unpackers.Get().(*column.Unpacker)
	defer unpackers.Put(u)
	u.Start(packed)
	switches = readSwitches(u, len(packed))
	for range u.Number(uint64(len(packed))) {
		page := SecondPage{Second: int64(u.Number(math.MaxUint64))}
		page.Table = takeSized(u, len(packed))
		page.Maxima = takeSized(u, len(packed))
		if len(page.Table) == 0 {
			return nil, nil, column.ErrMalformed
		}
		pages = append(pages, page)
	}
	return switches, pages, u.Finish()
}
