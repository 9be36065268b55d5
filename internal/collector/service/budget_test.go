package service

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
)

// spend has a budget give 10,000 turns on a clock of its own. It returns the share of the time that they took.
func spend(t *testing.T, b *budget, turn time.Duration, bytes int) float64 {
	const turns = 10_000
	var elapsed time.Duration
	b.now = func() time.Time { return time.Unix(0, 0).Add(elapsed) }
	b.sleep = func(_ context.Context, d time.Duration) bool {
		elapsed += d
		return true
	}
	for range turns {
		check(t, b.begin(t.Context()))
		elapsed += turn
		b.end(bytes)
	}
	return float64(turns*turn) / float64(elapsed)
}

func TestQuestionsGetTheirShareOfTheTime(t *testing.T) {
	for _, c := range []struct {
		share    float64
		strained bool
		bytes    int
		want     float64
	}{
		{share: 1, want: 1},
		{share: 0.25, want: 0.25},
		{share: 0.5, strained: true, want: 0.01},
		{share: 0.5, bytes: int(time.Millisecond / sendCost), want: 0.25},
	} {
		got := spend(t, newBudget(c.share, func() bool { return c.strained }), time.Millisecond, c.bytes)
		if math.Abs(got/c.want-1) > 0.01 {
			t.Errorf("%+v gets %v", c, got)
		}
	}
}

func TestALongTurnUnderStrainKeepsQuestionsAwayOnlyForAWhile(t *testing.T) {
	got := spend(t, newBudget(0.5, func() bool { return true }), time.Second, 0)
	if math.Abs(got-time.Second.Seconds()/longestYield.Seconds()) > 0.01 {
		t.Errorf("turns of a second take %v of the time", got)
	}
}

func TestAQuestionThatLeavesWhileItWaitsGivesUpItsTurn(t *testing.T) {
	b := newBudget(0.5, func() bool { return false })
	b.paidAt = time.Now().Add(time.Hour)
	ctx, leave := context.WithTimeout(t.Context(), time.Millisecond)
	defer leave()
	if b.begin(ctx) == nil || len(b.turn) > 0 {
		t.Error("it has the turn")
	}
}

func TestCollectionIsStrainedByFillingBuffersOrFreshLosses(t *testing.T) {
	stream := books.Stream{Target: books.Target{Slots: 1000}}
	lags := false
	s := strain{status: func() books.Status { return books.Status{Streams: []books.Stream{stream}, HistoryLags: lags} }}
	want := func(strained bool) {
		t.Helper()
		s.checked = time.Now().Add(-strainInterval)
		if s.isStrained() != strained {
			t.Errorf("%+v: want %v", stream.Ledger, strained)
		}
	}
	stream.Newest = 250
	want(false)
	stream.Newest = 251
	want(true)
	stream.Ledger.Collected = 251
	want(false)
	stream.Ledger.Unstored = 1
	want(true)
	want(false)
	lags = true
	want(true)
}
