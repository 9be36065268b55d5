// Package summary builds and reads what a finished segment says of all its records:
// a filter of their addresses, their totals by port and second, and their flows.
//
// docs/formats.md gives the layouts.
package summary

import (
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/bloom"

	"github.com/ringtap/ringtap/store/internal/column"
)

const (
	// bitsPerHash makes a filter say "maybe" of about one absent address in 750.
	bitsPerHash = 16
	// wantedFill is the share of a filter's bits that are then set.
	wantedFill = 0.4
	// uselessFill is the share at which it says "maybe" of a quarter of them.
	uselessFill = 0.84

	// listedHashes is how many hashes are kept in a list, which is quicker for a small segment.
	listedHashes = 1 << 14

	// sampledBlocks is how many of a filter's blocks tell how full it is.
	sampledBlocks = 64
)

// FilterBuilder gathers hashes in bounded memory. One that gets far too many gives up.
type FilterBuilder struct {
	maxBlocks int
	listed    []uint64
	filter    bloom.SplitBlockFilter // nil while the list is short
	gaveUp    bool
}

// NewFilterBuilder returns the builder of a filter of at most maxSize bytes.
func NewFilterBuilder(maxSize int64) *FilterBuilder {
	blocks := max(maxSize/bloom.BlockSize, 1)
	return &FilterBuilder{maxBlocks: 1 << (bits.Len64(uint64(blocks)) - 1)}
}

// Add adds hashes, which may repeat.
func (b *FilterBuilder) Add(hashes []uint64) {
	if b.gaveUp {
		return
	}
	if b.filter == nil && len(b.listed)+len(hashes) <= listedHashes {
		b.listed = append(b.listed, hashes...)
		return
	}
	if b.filter == nil {
		b.filter = make(bloom.SplitBlockFilter, b.maxBlocks)
		b.filter.InsertBulk(b.listed)
		b.listed = nil
	}
	b.filter.InsertBulk(hashes)
	if fill(b.filter) > uselessFill {
		b.filter = nil
		b.gaveUp = true
	}
}

// Finish returns the filter's bytes, or nil if the builder gave up. The builder cannot be used again.
func (b *FilterBuilder) Finish() []byte {
	if b.gaveUp {
		return nil
	}
	if b.filter == nil {
		slices.Sort(b.listed)
		distinct := slices.Compact(b.listed)
		return FilterOf(distinct, min(len(distinct)*bitsPerHash/8, b.maxBlocks*bloom.BlockSize))
	}
	for len(b.filter) > 1 {
		empty := 1 - fill(b.filter)
		if 1-empty*empty > wantedFill {
			break
		}
		b.filter = halved(b.filter)
	}
	return b.filter.Bytes()
}

// FilterOf returns the bytes of a filter of about the size given.
func FilterOf(hashes []uint64, size int) []byte {
	f := make(bloom.SplitBlockFilter, max((size+bloom.BlockSize-1)/bloom.BlockSize, 1))
	f.InsertBulk(hashes)
	return f.Bytes()
}

// fill estimates the share of a filter's bits that are set.
func fill(f bloom.SplitBlockFilter) float64 {
	sample := f[:min(len(f), sampledBlocks)].Bytes()
	set := 0
	for _, b := range sample {
		set += bits.OnesCount8(b)
	}
	return float64(set) / float64(8*len(sample))
}

// halved returns the filter of half the size with the same hashes, in the same memory.
// A hash's block is in proportion to its high bits, so neighbours merge.
func halved(f bloom.SplitBlockFilter) bloom.SplitBlockFilter {
	half := f[:len(f)/2]
	for i := range half {
		for k := range half[i] {
			half[i][k] = f[2*i][k] | f[2*i+1][k]
		}
	}
	return half
}

// Filter is a split-block Bloom filter. An empty one may have any hash.
type Filter bloom.SplitBlockFilter

// ReadFilter returns the filter in some bytes from Finish.
func ReadFilter(packed []byte) (Filter, error) {
	if len(packed)%bloom.BlockSize != 0 {
		return nil, column.ErrMalformed
	}
	f := make(bloom.SplitBlockFilter, len(packed)/bloom.BlockSize)
	copy(f.Bytes(), packed)
	return Filter(f), nil
}

// MayHave is false only for a hash that was never added.
func (f Filter) MayHave(hash uint64) bool {
	return len(f) == 0 || bloom.SplitBlockFilter(f).Check(hash)
}
