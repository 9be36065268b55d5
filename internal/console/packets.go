package console

import (
	"bufio"
	"context"
	"io"
	"math"
	"net/http"
	"strconv"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/output/anonymize"
	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/store"
)

// This file gives stored packets: as rows, and as a capture.

func (c *Console) newRecords(p *params) question {
	limit := read(p, "limit", "200", conf.Within(1, maxRows))
	return func(ctx context.Context, r *reading) (*reply, error) {
		var records []store.Batch
		result, err := query.Records{Scope: r.scope, Limit: uint64(limit)}.Run(ctx, r.source, func(b *store.Batch) error {
			records = append(records, singles(b, limit)...)
			return nil
		})
		if err != nil {
			return nil, err
		}
		answer := &reply{Found: output.RecordsFound(&result), coverage: result.Coverage}
		answer.Answer, err = recordsJSON(records, result.Coverage)
		sent := newListing()
		sent.missing.Store(result.Coverage.Missing() + result.Coverage.Skipped + result.Coverage.UnknownVersion)
		answer.Extra = c.list(sent, records)
		answer.addCommand("query", "--limit", strconv.Itoa(limit))
		answer.addCommand("export", "--out", "ringtap.pcapng")
		return answer, err
	}
}

// export sends a capture: of a part of a listing, or else of a scope.
func (c *Console) export(ctx context.Context, p *params, out *response) error {
	var options export.Options
	name := "ringtap.pcapng"
	if p.truth("anonymize") {
		options.Anonymizer = anonymize.New(c.config.Key)
		name = "ringtap-anonymized.pcapng"
	}
	out.w.Header().Set("Content-Type", "application/x-pcapng")
	out.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	if p.text("listing") != "" {
		return c.exportListed(p, out, options)
	}

	r := c.newReading(p.scope())
	if err := p.finish(); err != nil {
		return err
	}
	return c.read(ctx, r, c.places.exports, func() error {
		const piece = 256 << 10
		client := bufio.NewWriterSize(betweenTurns{ctx: ctx, turns: &r.turns, client: out}, piece)
		// The export must not flush it: while nothing has been sent, a failure can still be told in words.
		coverage, err := export.Pcapng(ctx, r.source, r.scope, struct{ io.Writer }{client}, options)
		if err != nil {
			return err
		}
		if coverage.Partial {
			return refuse(http.StatusBadGateway, "%s; try again once it answers", output.Partial(coverage.Unanswered))
		}
		return client.Flush()
	})
}

func (c *Console) exportListed(p *params, out *response, options export.Options) error {
	l := c.listings.find(p.text("listing"))
	first := read(p, "first", "0", conf.Within(0, math.MaxInt32))
	count := allTheRest
	if p.text("count") != "" {
		count = read(p, "count", "", conf.Within(0, maxRows))
	}
	if err := p.finish(); err != nil {
		return err
	}
	gone := refuse(http.StatusGone, "the console no longer holds these packets: refresh the list, and download it again")
	if l == nil {
		return gone
	}
	records, kept := l.some(first, count)
	if !kept {
		return gone
	}

	w := export.NewPcapngWriter(out)
	for _, b := range records {
		if options.Anonymizer != nil {
			b = options.Anonymizer.Batch(&b)
		}
		if err := w.Write(&b); err != nil {
			return err
		}
	}
	return w.Finish(l.missing.Load())
}
