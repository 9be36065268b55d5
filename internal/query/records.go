package query

import (
	"context"
	"errors"

	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// Records asks for the records themselves.
type Records struct {
	scan.Scope
	// Limit, unless it is 0, keeps only the first so many.
	Limit uint64
}

// RecordsResult is what Records came to.
type RecordsResult struct {
	Count uint64
	// Limited means that the limit was reached. The coverage is then of as much as was read.
	Limited  bool
	Coverage *scan.Coverage
}

var errLimitReached = errors.New("limit reached")

// Run calls emit with each batch of records: each stream in its own order, and streams by time.
// A batch is valid until emit returns.
func (q Records) Run(ctx context.Context, source scan.Source, emit func(*store.Batch) error) (RecordsResult, error) {
	var result RecordsResult
	q.ByTime = true
	coverage, err := scan.Batches(ctx, source, q.Scope, func(b *store.Batch) error {
		if q.Limit > 0 && result.Count+uint64(b.Len()) >= q.Limit {
			b = new(b.Slice(0, int(q.Limit-result.Count)))
			result.Limited = true
		}
		result.Count += uint64(b.Len())
		if err := emit(b); err != nil {
			return err
		}
		if result.Limited {
			return errLimitReached
		}
		return nil
	})
	result.Coverage = coverage
	if errors.Is(err, errLimitReached) {
		return result, nil
	}
	return result, err
}

// RunEncoded is Run with no limit, for a caller whose work is to encode the records.
// It calls encode for whole blocks on all cores, and then emit with their bytes in order.
func (q Records) RunEncoded(
	ctx context.Context, source scan.Source, encode func(dst []byte, batches []store.Batch) []byte, emit func([]byte) error,
) (RecordsResult, error) {
	q.ByTime = true
	coverage, err := scan.Parts(ctx, source, q.Scope,
		func(part *scan.Part, encoded *[]byte) { *encoded = encode((*encoded)[:0], part.Batches) },
		func(_ *scan.Part, encoded *[]byte) error { return emit(*encoded) })
	return RecordsResult{Count: coverage.Matched, Coverage: coverage}, err
}
