package console

import (
	"context"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// reading is one request's use of the stored records.
type reading struct {
	source scan.Source
	scope  scan.Scope
	// memory is the bytes that the question's tables may take.
	memory int64
	turns  turns

	mu      sync.Mutex
	soFar   progress
	damages []string
}

// progress is how far a reading has come, over all its passes.
type progress struct {
	// Waiting means that other questions are being answered first.
	Waiting bool   `json:"waiting"`
	Records uint64 `json:"records"`
	Blocks  uint64 `json:"blocks"`
	// Reached is the time that the present pass has come to.
	Reached *instant `json:"reached"`
}

// instant is a time in ns since the Unix epoch. In JSON it is text, since a number there cannot hold it.
type instant int64

func (i instant) MarshalText() ([]byte, error) {
	return time.Unix(0, int64(i)).UTC().AppendFormat(nil, "2006-01-02T15:04:05.000000000Z"), nil
}

// timeSpan is a span as the API gives it.
type timeSpan struct {
	From instant `json:"from"`
	To   instant `json:"to"`
}

// spanOrNil returns nil for an empty span.
func spanOrNil(s scan.Span) *timeSpan {
	if s.Empty() {
		return nil
	}
	return &timeSpan{From: instant(s.From), To: instant(s.To)}
}

func (c *Console) newReading(scope scan.Scope) *reading {
	r := &reading{scope: scope, memory: c.config.Memory / runningQuestions, soFar: progress{Waiting: true}}
	r.turns.budget, _ = c.config.Limits.(Budget)
	if r.turns.budget != nil {
		r.scope.MaxParts = 1 // a turn is for one core
	}
	return r
}

// read opens the records and does some work on them, within the limits. It waits for a place first, unless that is nil.
func (c *Console) read(ctx context.Context, r *reading, place semaphore, work func() error) error {
	if c.config.Open == nil {
		return refuse(http.StatusConflict, "this collector keeps no history: start it with --store, or watch the live packets")
	}
	leave, err := c.config.Limits.Admit()
	if err != nil {
		return asRefusal(err)
	}
	defer leave()
	if place != nil {
		if err := place.acquire(ctx); err != nil {
			return err
		}
		defer place.release()
	}
	defer r.turns.end()
	if err := r.advance(ctx, scan.Advance{}); err != nil {
		return err
	}

	r.source, err = c.config.Open()
	if err != nil {
		return err
	}
	r.source.Watch = func(a scan.Advance) error { return r.advance(ctx, a) }
	r.source.Damage = r.noteDamage
	return work()
}

// asRefusal words why the query service of the console's own collector refuses a question.
func asRefusal(err error) error {
	refused, isStatus := status.FromError(err)
	if !isStatus {
		return err
	}
	httpStatus := http.StatusForbidden
	if refused.Code() == codes.ResourceExhausted {
		httpStatus = http.StatusTooManyRequests
	}
	return refuse(httpStatus, "the collector refuses: %s", refused.Message())
}

func (r *reading) advance(ctx context.Context, a scan.Advance) error {
	r.mu.Lock()
	r.soFar.Waiting = false
	r.soFar.Records += a.Records
	r.soFar.Blocks += a.Blocks
	if a.Reached != 0 {
		r.soFar.Reached = new(instant(a.Reached))
	}
	r.mu.Unlock()
	return r.turns.next(ctx)
}

func (r *reading) progress() progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.soFar
}

// noteDamage keeps the first few errors. The coverage counts them all.
func (r *reading) noteDamage(err error) {
	const kept = 3
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.damages) < kept {
		r.damages = append(r.damages, err.Error())
	}
}
