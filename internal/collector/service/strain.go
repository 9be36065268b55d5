package service

import (
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
)

const (
	// strainInterval is short beside the time in which a fast stream fills the history's memory.
	strainInterval = 40 * time.Millisecond
	// recentLoss is how long ago records may have been given up to count as strain.
	recentLoss = 2 * time.Second
)

// strain tells whether collection is falling behind. One goroutine uses it at a time.
type strain struct {
	status func() books.Status

	checked  time.Time
	givenUp  uint64 // the open streams' overrun and unstored records then
	strained bool
}

// isStrained reports whether a ring or the history's memory is filling up, or records have just been given up.
// It looks only now and then.
func (s *strain) isStrained() bool {
	age := time.Since(s.checked)
	if age < strainInterval {
		return s.strained
	}
	var givenUp uint64
	status := s.status()
	filling := status.HistoryLags
	for _, stream := range status.Streams {
		if stream.State != books.Open {
			continue
		}
		ledger := &stream.Ledger
		givenUp += ledger.Overrun + ledger.Unstored
		booked := ledger.Collected + ledger.Lost + ledger.Overrun
		filling = filling || stream.Newest > booked+stream.Target.Slots/4
	}
	isRecent := age < recentLoss
	s.strained = filling || isRecent && givenUp > s.givenUp
	s.givenUp = givenUp
	s.checked = time.Now()
	return s.strained
}
