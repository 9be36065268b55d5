package console

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// Limits bounds what questions cost. In a collector, they are those of its query service.
type Limits interface {
	// Admit counts a question in until leave is called, or says why it cannot be answered.
	Admit() (leave func(), err error)
}

// Budget is Limits under which questions take turns, and share a part of one core.
type Budget interface {
	Limits
	// BeginTurn waits until it is the caller's turn to work, or ctx ends.
	BeginTurn(ctx context.Context) error
	EndTurn()
}

// AtOnce returns the limits of a console that has a process to itself: so many questions at once, on all cores.
func AtOnce(questions int) Limits { return make(semaphore, questions) }

// semaphore has an element for each holder.
type semaphore chan struct{}

func (s semaphore) Admit() (leave func(), err error) {
	select {
	case s <- struct{}{}:
		return s.release, nil
	default:
		const problem = "the console is answering %d questions already: try again, or raise its --max-questions"
		return nil, refuse(http.StatusTooManyRequests, problem, cap(s))
	}
}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }

const (
	// runningQuestions is how many questions read records at once. Each has that share of the memory, and the others wait.
	runningQuestions = 4
	// runningExports is the same for captures, which last as long as their clients like.
	runningExports = 2
	// maxTails leaves most of a collector's subscriptions to other clients.
	maxTails = 8
)

// places bounds the work that goes on at once.
type places struct{ questions, exports, tails semaphore }

func newPlaces() places {
	return places{questions: make(semaphore, runningQuestions), exports: make(semaphore, runningExports), tails: make(semaphore, maxTails)}
}

// turns is one question's use of a budget. Without a budget it never waits.
type turns struct {
	budget Budget

	mu      sync.Mutex
	hasTurn bool
}

// next ends the question's turn, if it has one, and waits for another.
func (t *turns) next(ctx context.Context) error { return t.between(ctx, func() error { return nil }) }

// between does something that may take long while others have their turns.
func (t *turns) between(ctx context.Context, wait func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked()
	if err := wait(); err != nil {
		return err
	}
	if t.budget == nil {
		return ctx.Err()
	}
	err := t.budget.BeginTurn(ctx)
	t.hasTurn = err == nil
	return err
}

func (t *turns) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked()
}

func (t *turns) endLocked() {
	if t.hasTurn {
		t.budget.EndTurn()
	}
	t.hasTurn = false
}

// betweenTurns writes to a client between turns, so that a slow one holds up nobody.
type betweenTurns struct {
	ctx    context.Context
	turns  *turns
	client io.Writer
}

func (b betweenTurns) Write(data []byte) (n int, err error) {
	err = b.turns.between(b.ctx, func() error {
		n, err = b.client.Write(data)
		return err
	})
	return n, err
}
