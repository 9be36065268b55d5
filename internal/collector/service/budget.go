package service

import (
	"context"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
)

const (
	// burst is how far the questions may run ahead of their share, so that a small one does not wait.
	burst = 50 * time.Millisecond
	// sendCost is charged for each byte of an answer. gRPC encrypts and writes it outside of any turn.
	sendCost = 3 * time.Nanosecond
	// strainedShare is the part of their share that the questions keep while collection is falling behind.
	strainedShare = 0.02
	// longestYield is the longest that this makes the next turn wait, since the strain may soon be over.
	longestYield = 5 * time.Second
)

// budget lets questions work one at a time, in the order that they ask, and together for a share of the time.
// A turn is charged by the clock, so on a busy host or a slow disk the questions take less CPU than their share.
type budget struct {
	share      float64
	isStrained func() bool
	now        func() time.Time
	sleep      func(context.Context, time.Duration) bool

	// turn is full during a turn, and guards the rest.
	turn    chan struct{}
	started time.Time
	// paidAt is when all work so far will have been within the share.
	paidAt time.Time
}

func newBudget(share float64, isStrained func() bool) *budget {
	return &budget{share: share, isStrained: isStrained, now: time.Now, sleep: host.Sleep, turn: make(chan struct{}, 1)}
}

// begin waits for a turn, or until ctx ends.
func (b *budget) begin(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	// One long sleep costs less than many short ones.
	ahead := b.paidAt.Sub(b.now())
	if ahead > burst && !b.sleep(ctx, ahead-burst/2) {
		<-b.turn
		return ctx.Err()
	}
	b.started = b.now()
	return nil
}

// end ends a turn that has made some bytes of an answer.
func (b *budget) end(bytes int) {
	used := b.now().Sub(b.started) + time.Duration(bytes)*sendCost
	if b.paidAt.Before(b.started) {
		b.paidAt = b.started
	}
	// A turn that a frozen process or a hung disk drew out must not keep questions away for long after.
	const longestCharged = time.Second
	cost := time.Duration(float64(min(used, longestCharged)) / b.share)
	if b.isStrained() {
		cost = max(cost, min(time.Duration(float64(cost)/strainedShare), longestYield))
	}
	b.paidAt = b.paidAt.Add(cost)
	<-b.turn
}
