package export

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// Parquet exports a scope once. With replace, it takes away this store's earlier files, and no others.
func Parquet(ctx context.Context, source scan.Source, scope scan.Scope, place Place, replace bool) (*scan.Coverage, error) {
	_, err := os.Stat(progressPath(source.Path(), place))
	if err == nil {
		return nil, fmt.Errorf("`collector serve` exports this store to %v: name another place", place)
	}

	id := storeID(source.Path())
	err = checkUnclaimed(ctx, place, id)
	if replace && errors.Is(err, errClaimed) {
		err = place.remove(ctx, id+"-")
	}
	if err != nil {
		return nil, err
	}
	if err := claim(ctx, place, id); err != nil {
		return nil, err
	}
	return newDataset(place, id+"-all").export(ctx, source, scope, true)
}

// dataset writes the three tables, in files whose names start with one stem.
type dataset struct {
	records *table[any]
	gaps    *table[gapRow]
	ledgers *table[ledgerRow]
	first   *partition // of the first record
}

func newDataset(place Place, stem string) *dataset {
	return &dataset{
		records: newTable[any](place, "records", stem, recordSchema),
		gaps:    newTable[gapRow](place, "gaps", stem, parquet.SchemaOf(gapRow{})),
		ledgers: newTable[ledgerRow](place, "ledgers", stem, parquet.SchemaOf(ledgerRow{})),
	}
}

// partRows is what a part of a scan adds to the tables. It keeps its memory from part to part.
type partRows struct {
	records recordColumns
	gaps    []gapRow
}

// export writes a scope. With seed, a table that gets no rows gets an empty
// file, since SQL engines refuse a table that has no files.
func (d *dataset) export(ctx context.Context, source scan.Source, scope scan.Scope, seed bool) (*scan.Coverage, error) {
	defer d.records.discard()
	defer d.gaps.discard()
	defer d.ledgers.discard()

	prepare := func(part *scan.Part, rows *partRows) {
		rows.records.fill(part.Batches)
	}
	write := func(part *scan.Part, rows *partRows) error { return d.write(ctx, part, rows) }
	coverage, err := scan.Parts(ctx, source, scope, prepare, write)
	if err != nil {
		return coverage, err
	}

	if seed && d.first != nil {
		if err := d.gaps.seed(ctx, *d.first); err != nil {
			return coverage, err
		}
		if err := d.ledgers.seed(ctx, *d.first); err != nil {
			return coverage, err
		}
	}
	if err := d.ledgers.finishAll(ctx); err != nil {
		return coverage, err
	}
	if err := d.gaps.finishAll(ctx); err != nil {
		return coverage, err
	}
	return coverage, d.records.finishAll(ctx)
}

func (d *dataset) write(ctx context.Context, part *scan.Part, rows *partRows) error {
	if d.first == nil && len(rows.records.runs) > 0 {
		d.first = new(rows.records.runs[0].partition)
	}
	if err := rows.records.writeTo(ctx, d.records); err != nil {
		return err
	}
	rows.gaps = appendGapRows(rows.gaps[:0], part.Gaps)
	for _, gap := range rows.gaps {
		if err := d.gaps.write(ctx, partitionOf(gap.To, gap.Switch), gap); err != nil {
			return err
		}
	}
	if part.Ledger == nil {
		return nil
	}
	ledger := newLedgerRow(part.Ledger)
	return d.ledgers.write(ctx, partitionOf(ledger.Opened, ledger.Switch), ledger)
}
