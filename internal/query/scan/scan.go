// Package scan reads the records that a question is about, on all cores, and
// counts those that are missing.
package scan

import (
	"cmp"
	"context"
	"runtime"

	"github.com/ringtap/ringtap/store"
)

// maxSlots bounds the parts that a scan holds, each of which may have 8 MiB of records.
const maxSlots = 17

// UsualParts returns how many parts a scan must hold to keep all cores busy.
func UsualParts() int { return min(2*runtime.GOMAXPROCS(0)+1, maxSlots) }

// Parts hands each part of a scope to prepare, on any core, and then to take, in
// the order of collection, or merged by time. Each part comes with a T that earlier parts have used,
// so memory does not grow with the source. It stops at take's first error.
func Parts[T any](ctx context.Context, source Source, scope Scope, prepare func(*Part, *T), take func(*Part, *T) error) (*Coverage, error) {
	p := &pipeline[T]{prepare: prepare, take: take, slots: make([]slot[T], cmp.Or(scope.MaxParts, UsualParts()))}
	if source.merged != nil || scope.ByTime || source.hasOverlaps() {
		return scanMerged(ctx, source, &scope, p)
	}
	return scanOne(ctx, source, &scope, p)
}

// scanOne scans a source that merges no others.
func scanOne[T any](ctx context.Context, source Source, scope *Scope, p *pipeline[T]) (*Coverage, error) {
	coverage := newCoverage()
	coverage.Streams = source.earlier.clone()
	n := &numbering{scope: scope, coverage: coverage, streams: coverage.Streams, exact: map[uint32]bool{}}
	defer n.finishTimes()
	defer p.wait()
	p.coverage = coverage
	p.follow = func(it item, part *Part, err error) error { return source.follow(n, it, part, err) }

	progress := watcher{watch: source.Watch, coverage: coverage}
	visit := func(it item) error {
		s, err := p.freeSlot(ctx)
		if err != nil {
			return err
		}
		if err := progress.before(it); err != nil {
			return err
		}
		s.item = it
		p.start(s, func() error { return s.part.fill(it, scope) })
		return nil
	}
	var err error
	switch {
	case source.history != nil:
		err = source.historyItems(scope, visit)
	case source.collector != nil:
		err = source.collector.items(ctx, scope, source.until, visit)
	default:
		err = source.ringItems(n, visit)
	}
	if err != nil {
		return coverage, err
	}
	return coverage, p.drain(ctx)
}

// follow takes the next item, with its part and the error of reading it, and completes the part and the coverage.
func (s *Source) follow(n *numbering, it item, p *Part, err error) error {
	if err != nil && !isDamage(err) {
		return err
	}
	for _, damage := range []error{it.damage, err} {
		if damage == nil {
			continue
		}
		n.coverage.Damaged++
		if s.Damage != nil {
			s.Damage(damage)
		}
	}

	switch {
	case it.survey != nil:
		n.begin(it.survey, s)
	case it.ending != nil:
		n.end(it.ending)
	default:
		n.follow(it, p, err != nil)
	}
	n.coverage.add(p)
	return nil
}

// Batches calls visit with each batch of a scope, in the order of Parts. It stops at visit's first error.
func Batches(ctx context.Context, source Source, scope Scope, visit func(*store.Batch) error) (*Coverage, error) {
	scope.Coarse = Coarse{}
	return Parts(ctx, source, scope, nil, func(p *Part, _ *struct{}) error {
		for i := range p.Batches {
			if err := visit(&p.Batches[i]); err != nil {
				return err
			}
		}
		return nil
	})
}
