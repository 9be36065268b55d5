package console

import (
	"context"
	"errors"
	"time"

	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

// This file has the calls that help a page to put its questions.

type infoReply struct {
	Version string `json:"version"`
	// Source names the stored records. It is nil if there are none, and Live means that more may come.
	Source     *string            `json:"source"`
	Live       bool               `json:"live"`
	Collectors []string           `json:"collectors"`
	Columns    []string           `json:"columns"`
	Outcomes   []tcptrack.Outcome `json:"outcomes"`
}

func (c *Console) info(_ context.Context, p *params, out *response) error {
	if err := p.finish(); err != nil {
		return err
	}
	info := infoReply{Version: c.config.Version, Live: len(c.config.Collectors) > 0, Collectors: []string{}, Outcomes: tcptrack.Outcomes}
	for _, collector := range c.config.Collectors {
		info.Collectors = append(info.Collectors, collector.Address)
	}
	for _, f := range query.GroupFields() {
		info.Columns = append(info.Columns, f.Name)
	}
	if c.config.Open != nil {
		source, err := c.config.Open()
		if err != nil {
			return err
		}
		info.Source = new(source.Name())
		info.Live = info.Live || source.Live()
	}
	return out.send(info)
}

// settleTime is how long it takes until all streams' records of an instant are in the history.
const settleTime = 500 * time.Millisecond

type rangeReply struct {
	// Range is nil if it has an open end, and no record lies in it.
	Range *timeSpan `json:"range"`
	// Stored is the span of all records. It is nil if there are none, or if the range did not need it.
	Stored *timeSpan `json:"stored"`
}

// timeRange turns times as they were typed into exact ones, which several questions can then share.
// A range with an open end is cut to the records, and ends where those of a live source have settled.
func (c *Console) timeRange(ctx context.Context, p *params, out *response) error {
	var scope scan.Scope
	scope.From, scope.To = p.times()
	if err := p.finish(); err != nil {
		return err
	}
	span := scope.Span()
	if !scope.From.IsZero() && !scope.To.IsZero() {
		return out.send(rangeReply{Range: spanOrNil(span)})
	}

	r := c.newReading(scope)
	var stored scan.Span
	err := c.read(ctx, r, nil, func() error {
		stored = r.source.Reach(ctx)
		if !stored.Empty() || !scope.From.IsZero() {
			return nil
		}
		// No question will follow, and a source that does not answer must not pass for an empty one.
		_, err := query.Losses{Scope: r.scope}.Run(ctx, r.source)
		return err
	})
	if err != nil {
		return err
	}
	reach := stored
	settled := time.Now().Add(-settleTime).Truncate(100 * time.Millisecond).UnixNano()
	isRecent := !scope.From.IsZero() || stored.To > settled
	if r.source.Live() && isRecent && max(stored.From, span.From) < settled {
		reach.To = settled // a silence at the end is worth seeing
	}
	if stored.Empty() && !scope.From.IsZero() {
		reach.From = span.From // the question finds out why there is nothing, as when a collector does not answer
	} else if stored.Empty() {
		reach = scan.Span{}
	}
	return out.send(rangeReply{Range: spanOrNil(span.Within(reach)), Stored: spanOrNil(stored)})
}

type filterReply struct {
	Mistake  *filterMistake `json:"mistake"`
	Warnings []string       `json:"warnings"`
	// Typed is the word before the cursor, which each of the Completions replaces.
	Typed       string              `json:"typed"`
	Completions []filter.Completion `json:"completions"`
}

// filterMistake points at a word by the text before it, since clients count characters in different ways.
type filterMistake struct {
	Before  string `json:"before"`
	Word    string `json:"word"`
	Message string `json:"message"`
}

// checkFilter takes a filter in two parts: the text before the cursor, and the text after it.
func (c *Console) checkFilter(_ context.Context, p *params, out *response) error {
	const mostCompletions = 40
	before := p.text("text")
	text := before + p.text("after")
	if err := p.finish(); err != nil {
		return err
	}
	parsed, err := filter.Parse(text)
	answer := filterReply{Warnings: append([]string{}, parsed.Warnings()...), Completions: []filter.Completion{}}
	mistake, isMistake := errors.AsType[*filter.Error](err)
	if isMistake {
		answer.Mistake = &filterMistake{Before: text[:mistake.Start], Word: text[mistake.Start:mistake.End], Message: mistake.Message}
	} else if err != nil {
		answer.Mistake = &filterMistake{Message: err.Error()}
	}

	// Each word that may fit costs a parse, outside of any budget.
	const longestCompleted = 1 << 10
	if len(before) <= longestCompleted {
		var completions []filter.Completion
		answer.Typed, completions = filter.Complete(before)
		answer.Completions = append(answer.Completions, completions[:min(len(completions), mostCompletions)]...)
	}
	return out.send(answer)
}
