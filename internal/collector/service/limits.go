package service

import "context"

// This file lets questions that run in the collector's own process, as the console's do, share the limits of the remote ones.

// Admit counts a question in until leave is called, or says why it cannot be answered.
func (q *Query) Admit() (leave func(), err error) {
	if err := q.admit(); err != nil {
		return nil, err
	}
	return func() { <-q.asking }, nil
}

// BeginTurn waits until it is the caller's turn to work, or ctx ends.
func (q *Query) BeginTurn(ctx context.Context) error { return q.budget.begin(ctx) }

// EndTurn charges the budget for the turn, and lets the next question work.
func (q *Query) EndTurn() { q.budget.end(0) }
