package scan

import (
	"context"
	"sync"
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
	prepare func(*Part, *T)
	// follow, if set, sees each part before take does.
	follow func(item, *Part, error) error
	// coverage is what follow completes.
	coverage *Coverage
	take     func(*Part, *T) error

	slots          []slot[T]
	started, taken int
}

// freeSlot returns the slot for the next part. If all are in use, it takes the oldest part first.
func (p *pipeline[T]) freeSlot(ctx context.Context) (*slot[T], error) {
	if p.started-p.taken == len(p.slots) {
		if err := p.takeOldest(ctx); err != nil {
			return nil, err
		}
	}
	return &p.slots[p.started%len(p.slots)], nil
}

// start fills and prepares the part of the slot that freeSlot gave, in the background.
func (p *pipeline[T]) start(s *slot[T], fill func() error) {
	p.started++
	s.ready.Go(func() {
		s.err = fill()
		if p.prepare != nil {
			p.prepare(&s.part, &s.state)
		}
	})
}

func (p *pipeline[T]) takeOldest(ctx context.Context) error {
	s := &p.slots[p.taken%len(p.slots)]
	p.taken++
	s.ready.Wait()
	if p.follow != nil {
		if err := p.follow(s.item, &s.part, s.err); err != nil {
			return err
		}
	}
	if err := p.take(&s.part, &s.state); err != nil {
		return err
	}
	return ctx.Err()
}

// drain takes all parts that have been started.
func (p *pipeline[T]) drain(ctx context.Context) error {
	for p.taken < p.started {
		if err := p.takeOldest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// wait returns when no part is being read.
func (p *pipeline[T]) wait() {
	for i := range p.slots {
		p.slots[i].ready.Wait()
	}
}
