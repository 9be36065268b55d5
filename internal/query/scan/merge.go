package scan

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// This file scans several sources at once. interleave.go puts their records in order.

// MaxSources is the most sources that can be merged. Each holds a few blocks in memory.
const MaxSources = 64

// Merge returns a source that has the records of one or more: each stream in its own order, and streams by time.
func Merge(sources ...Source) Source {
	if len(sources) == 1 {
		return sources[0]
	}
	var names []string
	for _, s := range sources {
		names = append(names, s.name)
	}
	return Source{name: strings.Join(names, " + "), merged: sources}
}

// input is one source of a merge, which a goroutine of its own scans.
type input struct {
	source Source
	// parts is closed when the scan has ended, and has set coverage and err.
	parts    chan scanned
	coverage *Coverage
	err      error

	spare chan *Part // parts whose memory can be used again
	ended bool
	// received is the coverage up to the last part that the merge has taken.
	received *Coverage
	lookahead
}

// scanned is a part of an input, and the input's coverage up to there.
type scanned struct {
	part  *Part
	soFar Coverage
}

// scan sends the input's parts, each with its memory.
func (in *input) scan(ctx context.Context, scope *Scope, slots int) {
	defer close(in.parts)
	line := &pipeline[struct{}]{slots: make([]slot[struct{}], slots)}
	line.take = func(p *Part, _ *struct{}) error {
		if len(p.runs)+len(p.Gaps)+len(p.Batches)+len(p.Flows)+len(p.Totals) == 0 && p.Ledger == nil {
			return nil
		}
		sent := new(Part)
		if len(in.spare) > 0 {
			sent = <-in.spare
		}
		*sent, *p = *p, *sent
		select {
		case in.parts <- scanned{part: sent, soFar: *line.coverage}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	in.coverage, in.err = scanOne(ctx, in.source, scope, line)
}

func (in *input) release(p *Part) {
	select {
	case in.spare <- p:
	default:
	}
}

// members returns the sources of a merge, or else the source itself. They report damage one at a time.
func (s Source) members() (members []Source) {
	if s.merged == nil {
		return []Source{s}
	}
	var mu sync.Mutex
	for _, member := range s.merged {
		member.Watch = s.Watch
		member.Damage = func(err error) {
			mu.Lock()
			defer mu.Unlock()
			if s.Damage != nil {
				s.Damage(err)
			}
		}
		members = append(members, member)
	}
	return members
}

func scanMerged[T any](ctx context.Context, source Source, scope *Scope, p *pipeline[T]) (*Coverage, error) {
	scanning, stop := context.WithCancel(ctx)
	var scans sync.WaitGroup
	var inputs []*input
	members := source.members()
	for _, member := range members {
		in := &input{
			source:    member,
			parts:     make(chan scanned),
			spare:     make(chan *Part, 2),
			received:  newCoverage(),
			lookahead: newLookahead(len(members)),
		}
		inputs = append(inputs, in)
		scans.Go(func() { in.scan(scanning, scope, max(len(p.slots)/len(members), 2)) })
	}
	err := interleave(ctx, newInterleaver(inputs), p)
	stop()
	scans.Wait()
	for _, in := range inputs {
		if !in.ended { // how far it got beyond that is a matter of chance
			in.coverage, in.err = in.received, nil
		}
	}
	if source.merged == nil {
		return inputs[0].coverage, err
	}

	coverage := newCoverage()
	for _, in := range inputs {
		coverage.merge(in.source.name, in.coverage)
		if !isUnanswered(in.err) {
			continue
		}
		coverage.addUnanswered(in.source.name, in.err)
		if source.firstPass != nil {
			source.firstPass.addUnanswered(in.source.name, in.err)
		}
	}
	return coverage, err
}

func interleave[T any](ctx context.Context, from *interleaver, p *pipeline[T]) error {
	defer p.wait()
	for !from.isDone() {
		s, err := p.freeSlot(ctx)
		if err != nil {
			return err
		}
		if err := from.fill(&s.part); err != nil {
			return err
		}
		p.start(s, func() error { return nil })
		// A part that is not full came from reading on. More may be long in coming, so the caller gets what there is.
		if !isFull(&s.part) {
			if err := p.drain(ctx); err != nil {
				return err
			}
		}
	}
	return p.drain(ctx)
}

// failure returns the error that ends a merge, once an input has ended. Collectors may fail, unless every source does.
func failure(inputs []*input, ended *input) error {
	if !isUnanswered(ended.err) {
		return ended.err
	}
	var all []error
	for _, in := range inputs {
		if !in.ended || in.err == nil {
			return nil
		}
		all = append(all, in.err)
	}
	return errors.Join(all...)
}

// Each calls scan with each source that a source merges, in turn, or else with the source itself.
// It adds up their coverages, and takes their errors as a merge does.
func (s Source) Each(scan func(Source) (*Coverage, error)) (*Coverage, error) {
	if s.merged == nil {
		return scan(s)
	}
	total := newCoverage()
	var failures []error
	for _, member := range s.members() {
		coverage, err := scan(member)
		if coverage != nil {
			total.merge(member.name, coverage)
		}
		if isUnanswered(err) {
			total.addUnanswered(member.name, err)
			failures = append(failures, err)
		} else if err != nil {
			return total, err
		}
	}
	if len(failures) == len(s.merged) {
		return total, errors.Join(failures...)
	}
	return total, nil
}

// share is the numbers of a stream that lie between the first and the last that one input has had.
type share struct {
	input      *input
	start, end uint64
}

// addShare notes an input's run. It fails if another input has had the same records.
func (s *mergedStream) addShare(in *input, r *run) error {
	own := len(s.shares)
	for i := range s.shares {
		if s.shares[i].input == in {
			own = i
		}
	}
	first := r.Start + r.gap.Len()
	if first >= r.End {
		return nil
	}
	if own == len(s.shares) {
		s.shares = append(s.shares, share{input: in, start: first})
	}
	s.shares[own].end = max(s.shares[own].end, r.End)

	for _, other := range s.shares {
		if other.input != in && first < other.end && other.start < r.End {
			return fmt.Errorf("%s and %s hold the same records of switch %q, which would count twice: name only one of them",
				other.input.source.name, in.source.name, r.Switch)
		}
	}
	return nil
}
