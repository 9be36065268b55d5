package console

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// This file has what all questions to the stored records share.

const (
	progressInterval = 200 * time.Millisecond
	// maxRows is the most rows that a list can have.
	maxRows = 5000
)

// question answers from a reading. It is made from a request's parameters.
type question func(context.Context, *reading) (*reply, error)

// reply is the answer to a question.
type reply struct {
	// Answer is what the first of the Commands prints with --json.
	Answer json.RawMessage `json:"answer"`
	// Extra has what a page needs beyond that, such as the filter that leads from each row to its records.
	Extra any `json:"extra"`

	// Found and Coverage are the command's own words. Trust sums up the coverage.
	Found    string   `json:"found"`
	Coverage string   `json:"coverage"`
	Trust    string   `json:"trust"`
	Notes    []string `json:"notes"`
	Commands []string `json:"commands"`
	// Blocks counts the stored blocks that were opened.
	Blocks  uint64  `json:"blocks"`
	Seconds float64 `json:"seconds"`

	coverage *scan.Coverage
	// arguments has those of each command but for its sources and its scope, which are the same for all.
	arguments [][]string
}

// printed returns a reply whose answer is what write writes.
func printed(coverage *scan.Coverage, found string, write func(io.Writer) error) (*reply, error) {
	answer, err := toJSON(write)
	return &reply{Answer: answer, Found: found, coverage: coverage}, err
}

func toJSON(write func(io.Writer) error) (json.RawMessage, error) {
	var text bytes.Buffer
	err := write(&text)
	return text.Bytes(), err
}

func (r *reply) addCommand(arguments ...string) { r.arguments = append(r.arguments, arguments) }

// addNotes leaves out empty ones.
func (r *reply) addNotes(notes ...string) {
	r.Notes = append(r.Notes, slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return note == "" })...)
}

func (r *reply) addOverlap(o *query.Overlap) {
	cause := output.OverlapCause(o, "counts again at each switch, so these sums are too high")
	if cause != "" {
		r.addNotes(cause + ": choose one switch, or group by switch")
	}
}

// asking returns the call for a kind of question.
func (c *Console) asking(newQuestion func(*params) question) call {
	return func(ctx context.Context, p *params, out *response) error {
		r := c.newReading(p.scope())
		ask := newQuestion(p)
		out.inLines = p.truth("progress")
		if err := p.finish(); err != nil {
			return err
		}

		start := time.Now()
		var answer *reply
		err := withProgress(ctx, r, out, func() error {
			return c.read(ctx, r, c.places.questions, func() (err error) {
				answer, err = ask(ctx, r)
				return err
			})
		})
		if err != nil {
			return err
		}
		if err := query.CheckDecided(&r.scope, answer.coverage); err != nil {
			return &refusal{Status: http.StatusUnprocessableEntity, Message: err.Error(), Parameter: "filter"}
		}
		answer.Seconds = time.Since(start).Seconds()
		c.complete(answer, r)
		return out.send(answer)
	}
}

// withProgress does some work. Meanwhile it sends the progress, if the client reads lines.
func withProgress(ctx context.Context, r *reading, out *response, work func() error) error {
	if !out.inLines {
		return work()
	}
	working, stop := context.WithCancel(ctx)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stop()
	sending.Go(func() {
		for host.Sleep(working, progressInterval) {
			_ = out.send(map[string]progress{"progress": r.progress()}) // if the client has gone, ctx ends
		}
	})
	return work()
}

// complete adds what every reply has.
func (c *Console) complete(answer *reply, r *reading) {
	answer.Coverage = output.Coverage(answer.coverage)
	answer.Trust = trust(answer.coverage)
	answer.Blocks = r.progress().Blocks
	for _, u := range answer.coverage.Unanswered {
		answer.addNotes(u.Error)
	}
	answer.Notes = append([]string{}, slices.Concat(answer.Notes, r.scope.Filter.Warnings(), r.damages)...)
	for _, arguments := range answer.arguments {
		answer.Commands = append(answer.Commands, c.command(arguments[0], c.config.SourceFlags, &r.scope, arguments[1:]...))
	}
}

// trust says in a word how far an answer holds.
func trust(c *scan.Coverage) string {
	switch {
	case c.Partial:
		return "partial"
	case c.MayLackMore() || c.Uncounted:
		return "unknown"
	case c.Missing() > 0:
		return "missing"
	case c.Skipped+c.UnknownVersion+c.Undecided > 0:
		return "unused"
	case c.CountedUntil != nil:
		return "open"
	}
	return "complete"
}

// lead is the scope that holds the records of a row. An absent part stays as it was in the question.
type lead struct {
	Filter string    `json:"filter"`
	Switch *string   `json:"switch"`
	Span   *timeSpan `json:"span"`
}

// leads is the Extra of a list whose rows lead on. It has one for each row.
type leads struct {
	Leads []lead `json:"leads"`
}

func newLeads() *leads { return &leads{Leads: []lead{}} }

func (l *leads) add(condition string, switchName *string, span scan.Span) {
	l.Leads = append(l.Leads, lead{Filter: condition, Switch: switchName, Span: spanOrNil(span)})
}
