package export

import (
	"context"
	"slices"

	"github.com/ringtap/ringtap/internal/output/anonymize"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// Options is what an export of any format can do beside writing. The zero value does nothing.
type Options struct {
	// Anonymizer replaces the addresses, after the filter has seen them.
	Anonymizer *anonymize.Anonymizer
	// Overlap is shown all that is exported.
	Overlap *query.Overlap
}

// content is what is written of one part of a scan.
type content struct {
	batches []store.Batch
	gaps    []scan.Gap
	ledger  *store.ClosedStream
}

// read calls write with the content of each part, which is valid until write returns. Every format gets its records here.
func (o Options) read(ctx context.Context, source scan.Source, scope scan.Scope, write func(content) error) (*scan.Coverage, error) {
	return scan.Parts(ctx, source, scope, nil, func(p *scan.Part, _ *struct{}) error {
		if o.Overlap != nil {
			o.Overlap.Add(p)
		}
		c := content{batches: p.Batches, gaps: p.Gaps, ledger: p.Ledger}
		if o.Anonymizer != nil {
			c = c.anonymous(o.Anonymizer)
		}
		return write(c)
	})
}

// readBatches is read for a format that has only records.
func (o Options) readBatches(
	ctx context.Context, source scan.Source, scope scan.Scope, write func(*store.Batch) error,
) (*scan.Coverage, error) {
	return o.read(ctx, source, scope, func(c content) error {
		for i := range c.batches {
			if err := write(&c.batches[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// anonymous returns a copy that has no original address.
func (c content) anonymous(a *anonymize.Anonymizer) content {
	twin := content{gaps: slices.Clone(c.gaps)}
	for i := range c.batches {
		twin.batches = append(twin.batches, a.Batch(&c.batches[i]))
	}
	for i := range twin.gaps {
		twin.gaps[i].Switch = a.Name(twin.gaps[i].Switch)
	}
	if c.ledger != nil {
		twin.ledger = new(*c.ledger)
		twin.ledger.Switch = a.Name(c.ledger.Switch)
	}
	return twin
}
