// Package query gives answers from records.
package query

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// Source is the records that a question is about.
type Source struct {
	// Path names a history's directory or a ring file.
	Path string
	// From is the first instant, and To the first after it. A zero one is no bound.
	store.Selection
	// Switches, unless it is empty, names those that are wanted.
	Switches []string
	Filter   filter.Filter
	// Warn is told of damage, which reading goes on past.
	Warn func(string)
}

// Part is up to a block of a source.
type Part struct {
	// Batches holds the records that are wanted, and the gaps in the time range.
	Batches []store.Batch
	// Ledger is set in a part that holds a wanted stream's ledger.
	Ledger *store.ClosedStream

	read     func(*Part) ([]store.Batch, error)
	buffer   store.BlockBuffer
	coverage Coverage
	err      error
	ready    sync.WaitGroup
}

// Scan hands each part of a source to prepare, on any core, and then to take,
// in the order of collection. Each part comes with a T that earlier parts have
// used. Memory does not grow with the source. It stops at take's first error.
func Scan[T any](ctx context.Context, s Source, prepare func(*Part, *T), take func(*Part, *T) error) (*Coverage, error) {
	type slot struct {
		Part
		state T
	}
	slots := make([]slot, 2*runtime.GOMAXPROCS(0)+1)
	coverage, started, taken := new(Coverage), 0, 0
	takeNext := func() error {
		p := &slots[taken%len(slots)]
		p.ready.Wait()
		if taken++; p.err != nil {
			s.damaged(coverage, p.err)
		}
		coverage.add(&p.coverage)
		return cmp.Or(take(&p.Part, &p.state), ctx.Err())
	}
	err := s.parts(coverage, func(read func(*Part) ([]store.Batch, error)) error {
		if started-taken == len(slots) {
			if err := takeNext(); err != nil {
				return err
			}
		}
		p := &slots[started%len(slots)]
		started, p.read = started+1, read
		p.ready.Go(func() {
			s.fill(&p.Part)
			if prepare != nil {
				prepare(&p.Part, &p.state)
			}
		})
		return nil
	})
	for err == nil && taken < started {
		err = takeNext()
	}
	for i := range slots {
		slots[i].ready.Wait()
	}
	return coverage, err
}

// Each calls visit with each wanted batch, in the order of collection.
func (s Source) Each(ctx context.Context, visit func(*store.Batch) error) (*Coverage, error) {
	return Scan(ctx, s, nil, func(p *Part, _ *struct{}) (err error) {
		for i := 0; i < len(p.Batches) && err == nil; i++ {
			err = visit(&p.Batches[i])
		}
		return err
	})
}

func (s Source) damaged(c *Coverage, err error) {
	if c.Damaged++; s.Warn != nil {
		s.Warn(err.Error())
	}
}

// IsRing reports whether the source is a disk buffer, and not a history.
func (s Source) IsRing() bool {
	info, err := os.Stat(s.Path)
	return err == nil && !info.IsDir()
}

// parts calls start with a way to read each part.
func (s Source) parts(c *Coverage, start func(read func(*Part) ([]store.Batch, error)) error) error {
	if s.IsRing() {
		return ringParts(s.Path, start)
	}
	history, err := store.OpenHistory(s.Path)
	if err != nil {
		return err
	}
	history.Damage = func(e *store.DamageError) { s.damaged(c, e) }
	return history.Blocks(s.Selection, func(b store.Block) error {
		c.End = b.End()
		return start(func(p *Part) (_ []store.Batch, err error) {
			if p.Ledger, err = b.Ledger(); err != nil {
				return nil, err
			}
			return b.Read(&p.buffer)
		})
	})
}

func ringParts(path string, start func(func(*Part) ([]store.Batch, error)) error) error {
	const partSize = 1 << 20
	ring, err := store.OpenRing(path)
	if err != nil {
		return fmt.Errorf("%w; name a history's directory, or a .ring file", err)
	}
	defer ring.Close() //nolint:errcheck // only read
	var gathered []store.Batch
	size := 0
	hand := func() {
		if batches := gathered; err == nil {
			err = start(func(*Part) ([]store.Batch, error) { return batches, nil })
		}
		gathered, size = nil, 0
	}
	store.NewReader(ring, store.ReaderOptions{}).Finish(time.Now(), func(b *store.Batch) {
		gathered = append(gathered, *b)
		if gathered[len(gathered)-1].Records, size = slices.Clone(b.Records), size+len(b.Records)+store.RecordSize; size >= partSize {
			hand()
		}
	})
	hand()
	return err
}

func (s Source) wantsSwitch(name string) bool {
	return len(s.Switches) == 0 || slices.Contains(s.Switches, name)
}

// bounds returns the time range in ns since the Unix epoch. Sub stops at its limits, where UnixNano would wrap.
func (s Source) bounds() (from, to int64) {
	if from, to = int64(s.From.Sub(time.Unix(0, 0))), math.MaxInt64; !s.To.IsZero() {
		to = int64(s.To.Sub(time.Unix(0, 0)))
	}
	return from, to
}

// fill reads a part, and keeps what is wanted of it.
func (s Source) fill(p *Part) {
	var all []store.Batch
	p.Batches, p.Ledger, p.coverage = p.Batches[:0], nil, Coverage{}
	if all, p.err = p.read(p); p.Ledger != nil && !s.wantsSwitch(p.Ledger.Switch) {
		p.Ledger = nil
	} else if p.Ledger != nil && !p.Ledger.Exact {
		p.coverage.inexact = []uint32{p.Ledger.Epoch}
	}
	from, to := s.bounds()
	for i := range all {
		b := &all[i]
		if !s.wantsSwitch(b.Switch) {
			continue
		}
		if first, last := b.GapSpan(); b.Gap != (store.Gap{}) && last >= from && first < to {
			gap := b.Slice(0, 0)
			_, gap.Clock.Wall = b.GapSpan()
			p.Batches = append(p.Batches, gap)
			p.coverage.addGap(b.Gap, first < from || last >= to)
		}
		b.Gap = store.Gap{}
		p.coverage.Records += filter.Select(&p.Batches, b, from, to, s.Filter)
	}
	for i := range p.Batches {
		p.coverage.Matched += uint64(p.Batches[i].Len())
	}
}
