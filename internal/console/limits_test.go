package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// testBudget gives one turn at a time. A test holds the questions up by taking it.
type testBudget struct {
	places, turn semaphore
	turns        atomic.Int64
	// onTurn, if set, is called in each turn.
	onTurn func()
	t      *testing.T
}

func withBudget(t *testing.T, places int) (*Console, *testBudget) {
	b := &testBudget{places: make(semaphore, places), turn: make(semaphore, 1), t: t}
	config := configOver(writeHistory(t))
	config.Limits = b
	return New(config), b
}

func (b *testBudget) Admit() (leave func(), err error) { return b.places.Admit() }

func (b *testBudget) BeginTurn(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := b.turn.acquire(ctx); err != nil {
		return err
	}
	b.turns.Add(1)
	if b.onTurn != nil {
		b.onTurn()
	}
	return nil
}

func (b *testBudget) EndTurn() {
	select {
	case <-b.turn:
	default:
		b.t.Error("a turn has ended that never began")
	}
}

func (b *testBudget) wantAllFree(c *Console, after string) {
	b.t.Helper()
	held := [...]int{len(b.places), len(b.turn), len(c.places.questions), len(c.places.exports)}
	equal(b.t, "what is held after "+after, held, [4]int{})
}

func awaitHolders(t *testing.T, s semaphore, want int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if len(s) != want {
			return fmt.Errorf("%d hold a place, not %d", len(s), want)
		}
		return nil
	})
}

func TestAQuestionTakesATurnForEachBlockAndGivesAllBack(t *testing.T) {
	c, budget := withBudget(t, 1)
	for _, name := range questions {
		budget.turns.Store(0)
		blocks := ask[counted](t, c, name+"?filter=len+>+1").Blocks
		if blocks == 0 || budget.turns.Load() <= int64(blocks) {
			t.Errorf("%s took %d turns for %d blocks", name, budget.turns.Load(), blocks)
		}
		budget.wantAllFree(c, name)
	}
	for _, call := range []string{"range", "export", "series?step=1us"} {
		budget.turns.Store(0)
		c.get(t, call)
		equal(t, call+" took a turn", budget.turns.Load() > 0, true)
		budget.wantAllFree(c, call)
	}
}

func TestAQuestionThatIsCancelledOnTheWayStopsAndGivesAllBack(t *testing.T) {
	c, budget := withBudget(t, 1)
	for _, name := range append([]string{"export"}, questions...) {
		const lastTurn = 2
		ctx, cancel := context.WithCancel(t.Context())
		budget.turns.Store(0)
		budget.onTurn = func() {
			if budget.turns.Load() == lastTurn {
				cancel()
			}
		}
		w := c.record(request(ctx, "/api/v1/"+name+"?filter=len+>+1"))
		cancel()
		equal(t, name+" gave an answer", w.Code == http.StatusOK, false)
		budget.wantAllFree(c, name)
	}
}

func TestOneQuestionTooManyIsRefusedUntilAnotherIsCancelled(t *testing.T) {
	const places = runningQuestions + 2
	c, budget := withBudget(t, places)
	check(t, budget.turn.acquire(t.Context()))
	ctx, cancel := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	for range places {
		waiting.Go(func() { c.record(request(ctx, "/api/v1/top")) })
	}
	awaitHolders(t, budget.places, places)
	awaitHolders(t, c.places.questions, runningQuestions)

	for _, call := range []string{"top", "range", "export"} {
		wantRefusal(t, c.get(t, call), http.StatusTooManyRequests, "--max-questions")
	}
	equal(t, "a call that reads no record", c.get(t, "info").Code, http.StatusOK)
	cancel()
	testkit.Returns(t, "the cancelled questions", waiting.Wait)
	budget.turn.release()
	budget.wantAllFree(c, "cancelling")
	equal(t, "the next question", c.get(t, "top").Code, http.StatusOK)
}

// refusing is the limits of a query service that refuses every question.
type refusing codes.Code

func (r refusing) Admit() (leave func(), err error) {
	return nil, status.Error(codes.Code(r), "its reason")
}

func TestOnlyABusyCollectorIsWorthAskingAgain(t *testing.T) {
	config := configOver(writeHistory(t))
	config.Limits = refusing(codes.ResourceExhausted)
	wantRefusal(t, New(config).get(t, "top"), http.StatusTooManyRequests, "its reason")
	config.Limits = refusing(codes.PermissionDenied)
	wantRefusal(t, New(config).get(t, "top"), http.StatusForbidden, "its reason")
}

// watchedClient calls a function before it takes each piece of an answer.
type watchedClient struct {
	*httptest.ResponseRecorder
	before func()
}

func (w watchedClient) Write(data []byte) (int, error) {
	w.before()
	return w.ResponseRecorder.Write(data)
}

func TestASlowClientHoldsNoTurn(t *testing.T) {
	c, budget := withBudget(t, 1)
	for _, call := range []string{"export", "records"} {
		w := watchedClient{httptest.NewRecorder(), func() { equal(t, "turns held while writing "+call, len(budget.turn), 0) }}
		c.ServeHTTP(w, request(t.Context(), "/api/v1/"+call))
		equal(t, call, w.Code == http.StatusOK && w.Body.Len() > 0, true)
	}
}

// progressLine is any line of an answer with progress.
type progressLine struct {
	Progress *struct {
		Waiting         bool
		Records, Blocks int
		Reached         *string
	}
	Error *refusal
	counted
}

func TestProgressComesBeforeTheReply(t *testing.T) {
	c, budget := withBudget(t, 1)
	for range runningQuestions {
		check(t, c.places.questions.acquire(t.Context()))
	}
	const heldTurn = 10
	held, resume := context.WithCancel(t.Context())
	budget.onTurn = func() {
		if budget.turns.Load() == heldTurn {
			<-held.Done()
		}
	}
	objects, _ := lines(t, c, "records?limit=5000&progress=true")
	line := next[progressLine](t, objects)
	equal(t, "waits at first", line.Progress.Waiting, true)

	c.places.questions.release()
	for line.Progress.Blocks < heldTurn/2 {
		line = next[progressLine](t, objects)
	}
	resume()
	p := line.Progress
	if p.Waiting || p.Records == 0 || p.Records > p.Blocks*perSecond || p.Reached == nil {
		t.Errorf("on the way, it says %+v", p)
	}
	for line.Progress != nil {
		line = next[progressLine](t, objects)
	}
	equal(t, "records", line.Answer.Coverage.Matched, storedSeconds*perSecond-lostRecords)
	equal(t, "more lines", objects.More(), false)
}

func TestAnErrorAfterProgressIsTheLastLine(t *testing.T) {
	fail := make(chan struct{})
	config := configOver("")
	config.Open = func() (scan.Source, error) {
		<-fail
		return scan.Source{}, errors.New("the disk has gone")
	}
	objects, _ := lines(t, New(config), "top?progress=true")
	close(fail)
	line := next[progressLine](t, objects)
	for line.Progress != nil {
		line = next[progressLine](t, objects)
	}
	equal(t, "error", *line.Error, refusal{Status: http.StatusInternalServerError, Message: "the disk has gone"})
	equal(t, "more lines", objects.More(), false)
}
