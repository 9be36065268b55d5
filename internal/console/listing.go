package console

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/store"
)

// maxListings is how many listings are kept. Each has up to maxRows records.
const maxListings = 32

// listing is the records that a page has been sent, so that it can get just those as a capture. They are numbered from 0.
type listing struct {
	id string

	mu sync.Mutex
	// records has a batch for each of the latest, and first is the number of its first.
	records []store.Batch
	first   int
	// missing counts the records that telemetry has lost in the listing's time.
	missing atomic.Uint64
}

// listings keeps those that were last used.
type listings struct {
	mu  sync.Mutex
	all []*listing
}

func newListing() *listing { return &listing{id: rand.Text()} }

// keep makes a listing the one that was last used.
func (ls *listings) keep(l *listing) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.all = append(slices.DeleteFunc(ls.all, func(other *listing) bool { return other == l }), l)
	ls.all = slices.Delete(ls.all, 0, max(len(ls.all)-maxListings, 0))
}

// find returns nil for a listing that has not been kept.
func (ls *listings) find(id string) *listing {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	i := slices.IndexFunc(ls.all, func(l *listing) bool { return l.id == id })
	if i < 0 {
		return nil
	}
	return ls.all[i]
}

// add takes records that singles has made, and returns the number of the first.
func (l *listing) add(records []store.Batch) (first int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first = l.first + len(l.records)
	l.records = append(l.records, records...)
	forgotten := max(len(l.records)-maxRows, 0)
	l.records = l.records[forgotten:]
	l.first += forgotten
	return first
}

// allTheRest is a count that reaches to the end of a listing.
const allTheRest = -1

// some returns count records from a number on, if it has them all.
func (l *listing) some(first, count int) (records []store.Batch, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := first - l.first
	rest := len(l.records) - start
	if count == allTheRest {
		count = max(rest, 0)
	}
	if start < 0 || count > rest {
		return nil, false
	}
	return slices.Clone(l.records[start : start+count]), true
}

// singles returns a copy of each of the first records of a batch, as a batch of its own.
func singles(b *store.Batch, most int) (records []store.Batch) {
	for i := range min(b.Len(), most) {
		single := b.Slice(i, i+1)
		single.Records = slices.Clone(single.Records)
		records = append(records, single)
	}
	return records
}

// recordsJSON returns records as `query --json` prints them.
func recordsJSON(records []store.Batch, coverage any) (json.RawMessage, error) {
	return toJSON(func(w io.Writer) error {
		printer := output.NewRecordPrinter(w, output.JSON)
		for i := range records {
			if err := printer.Print(&records[i]); err != nil {
				return err
			}
		}
		return printer.CloseWith(coverage)
	})
}

// listed is the Extra of some records.
type listed struct {
	// Listing and First are what an export of these records takes.
	Listing string `json:"listing"`
	First   int    `json:"first"`
	// Summaries has each record as a table has it.
	Summaries []output.RecordSummary `json:"summaries"`
}

// list adds records to a listing, and describes them.
func (c *Console) list(l *listing, records []store.Batch) listed {
	c.listings.keep(l)
	extra := listed{Listing: l.id, First: l.add(records), Summaries: []output.RecordSummary{}}
	for i := range records {
		extra.Summaries = append(extra.Summaries, output.Summarize(records[i].Record(0)))
	}
	return extra
}
