package query

import (
	"context"
	"errors"
	"io"

	"github.com/ringtap/ringtap/store"
)

var errEnough = errors.New("the limit is reached")

// Query prints a source's records, or with a limit above 0 the first so many.
// The coverage is of what it read. printed is how many that was.
func Query(ctx context.Context, s Source, w io.Writer, format Format, limit uint64) (printed uint64, c *Coverage, err error) {
	p := NewRecordPrinter(w, format)
	if limit == 0 && (format == JSONL || format == CSV) {
		c, err = p.printInParallel(ctx, s)
		printed = c.Matched
	} else {
		c, err = s.Each(ctx, func(b *store.Batch) error {
			for i := range b.Len() {
				if err := p.Print(b, i); err != nil {
					return err
				}
				if printed++; printed == limit {
					return errEnough
				}
			}
			return nil
		})
	}
	if err != nil && !errors.Is(err, errEnough) {
		if printed > 0 {
			_ = p.Flush() // err is the one to report
		}
		return printed, c, err
	}
	return printed, c, p.rows.close(c)
}

// printInParallel has each core make the lines of whole blocks.
func (p *RecordPrinter) printInParallel(ctx context.Context, s Source) (*Coverage, error) {
	return Scan(ctx, s, func(part *Part, lines **RecordPrinter) {
		if *lines == nil {
			*lines = &RecordPrinter{p.rows.gatherer()}
		}
		for i := range part.Batches {
			for j := range part.Batches[i].Len() {
				_ = (*lines).Print(&part.Batches[i], j) // into memory
			}
		}
	}, func(_ *Part, lines **RecordPrinter) error { return p.rows.take((*lines).rows) })
}
