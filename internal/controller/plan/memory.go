package plan

import (
	"maps"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
)

// Memory is what one pass leaves for the next. Its zero value is that of a controller that has just started.
type Memory struct {
	// Serving is which lanes took the flows when the last pass ended. A trial does not show in it.
	Serving Serving

	// routes is what the lanes table was last made to say.
	routes Serving
	lanes  [config.StandbyLane + 1]laneMemory
	// closings is by epoch.
	closings map[uint32]closing
	// stranded holds, by epoch, since when a noted stream has had no collector to close it.
	stranded map[uint32]time.Time
	// nextCell is where the search for a free cell starts, or 0 before the first search.
	nextCell uint64
	// requests counts the requests for streams. A repeated one counts once.
	requests uint64
}

type laneMemory struct {
	opening opening
	// failure is why the lane's last new stream could not be opened or installed. The next waits for retry.
	failure error
	retry   backOff

	watchdog watchdog
	link     linkState
}

// ForgetFailures lets the next pass try at once all that has failed.
func (m *Memory) ForgetFailures() {
	for i := range m.lanes {
		m.lanes[i].failure = nil
		m.lanes[i].retry = backOff{}
	}
	maps.DeleteFunc(m.closings, func(_ uint32, c closing) bool { return c.state == closeFailed })
}

// backOff is a wait that doubles each time that it starts.
type backOff struct {
	started time.Time
	length  time.Duration
}

const (
	minBackOff = 500 * time.Millisecond
	maxBackOff = 30 * time.Second
)

func (b *backOff) start(now time.Time) {
	if now.Sub(b.started) > 2*maxBackOff {
		b.length = 0
	}
	b.started = now
	b.length = min(max(2*b.length, minBackOff), maxBackOff)
}

func (b *backOff) waiting(now time.Time) bool { return now.Sub(b.started) < b.length }
