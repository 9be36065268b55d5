// Package scan reads the records that a question is about, on all cores, and
// counts those that are missing.
package scan

import (
	"context"
	"runtime"
	"sync"

	"github.com/ringtap/ringtap/store"
)

// slot is a part that is being read, with the caller's own memory for it.
type slot[T any] struct {
	item  item
	part  Part
	state T
	err   error
	ready sync.WaitGroup
}

// pipeline reads parts on all cores, and takes them in order.
type pipeline[T any] struct {
	source    Source
	numbering *numbering
	prepare   func(*Part, *T)
	take      func(*Part, *T) error

	slots          []slot[T]
	started, taken int
}

// Parts hands each part of a scope to prepare, on any core, and then to take, in
// the order of collection. Each part comes with a T that earlier parts have used,
// so memory does not grow with the source. It stops at take's first error.
func Parts[T any](ctx context.Context, source Source, scope Scope, prepare func(*Part, *T), take func(*Part, *T) error) (*Coverage, error) {
	coverage := &Coverage{Streams: source.earlier.clone()}
	p := newPipeline(source, &scope, coverage, prepare, take)
	n := p.numbering
	defer n.finishTimes()
	if source.history == nil {
		return coverage, p.run(ctx, func(visit func(item) error) error { return source.ringItems(n, visit) })
	}

	history, err := source.startHistory(n)
	if err != nil {
		return coverage, err
	}
	if err := p.run(ctx, history.items); err != nil {
		return coverage, err
	}
	history.finish(n)
	return coverage, nil
}

func newPipeline[T any](source Source, scope *Scope, coverage *Coverage, prepare func(*Part, *T), take func(*Part, *T) error) *pipeline[T] {
	return &pipeline[T]{
		source:    source,
		numbering: &numbering{scope: scope, coverage: coverage, streams: coverage.Streams, exact: map[uint32]bool{}},
		prepare:   prepare,
		take:      take,
		slots:     make([]slot[T], 2*runtime.GOMAXPROCS(0)+1),
	}
}

func (p *pipeline[T]) run(ctx context.Context, items func(visit func(item) error) error) error {
	err := items(func(it item) error {
		if p.started-p.taken == len(p.slots) {
			if err := p.takeOldest(ctx); err != nil {
				return err
			}
		}
		p.start(it)
		return nil
	})
	for err == nil && p.taken < p.started {
		err = p.takeOldest(ctx)
	}
	for i := range p.slots {
		p.slots[i].ready.Wait()
	}
	return err
}

func (p *pipeline[T]) start(it item) {
	if stored, ok := it.block.(store.Block); ok {
		p.numbering.coverage.End = stored.End()
	}
	s := &p.slots[p.started%len(p.slots)]
	p.started++
	s.item = it
	s.ready.Go(func() {
		s.err = s.part.fill(it, p.numbering.scope)
		if p.prepare != nil {
			p.prepare(&s.part, &s.state)
		}
	})
}

func (p *pipeline[T]) takeOldest(ctx context.Context) error {
	s := &p.slots[p.taken%len(p.slots)]
	p.taken++
	s.ready.Wait()
	coverage := p.numbering.coverage
	if err := p.source.tolerate(coverage, s.err); err != nil {
		return err
	}
	p.numbering.follow(s.item, &s.part, s.err != nil)
	coverage.add(&s.part)
	if err := p.take(&s.part, &s.state); err != nil {
		return err
	}
	return ctx.Err()
}

// Batches calls visit with each batch of a scope, in the order of collection. It stops at visit's first error.
func Batches(ctx context.Context, source Source, scope Scope, visit func(*store.Batch) error) (*Coverage, error) {
	return Parts(ctx, source, scope, nil, func(p *Part, _ *struct{}) error {
		for i := range p.Batches {
			if err := visit(&p.Batches[i]); err != nil {
				return err
			}
		}
		return nil
	})
}
