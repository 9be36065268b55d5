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
	part  Part
	state T
	err   error
	ready sync.WaitGroup
}

// Parts hands each part of a scope to prepare, on any core, and then to take, in
// the order of collection. Each part comes with a T that earlier parts have used,
// so memory does not grow with the source. It stops at take's first error.
func Parts[T any](ctx context.Context, source Source, scope Scope, prepare func(*Part, *T), take func(*Part, *T) error) (*Coverage, error) {
	slots := make([]slot[T], 2*runtime.GOMAXPROCS(0)+1)
	coverage := new(Coverage)
	started, taken := 0, 0

	takeOldest := func() error {
		s := &slots[taken%len(slots)]
		taken++
		s.ready.Wait()
		if s.err != nil {
			source.noteDamage(coverage, s.err)
		}
		coverage.add(&s.part)
		if err := take(&s.part, &s.state); err != nil {
			return err
		}
		return ctx.Err()
	}

	err := source.blocks(scope, coverage, func(b block) error {
		if started-taken == len(slots) {
			if err := takeOldest(); err != nil {
				return err
			}
		}
		s := &slots[started%len(slots)]
		started++
		s.ready.Go(func() {
			s.err = s.part.fill(b, &scope)
			if prepare != nil {
				prepare(&s.part, &s.state)
			}
		})
		return nil
	})

	for err == nil && taken < started {
		err = takeOldest()
	}
	for i := range slots {
		slots[i].ready.Wait()
	}
	return coverage, err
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
