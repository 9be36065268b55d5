package fabric

import (
	"context"
	"time"

	"github.com/ringtap/ringtap/store"
)

const (
	// tick is how often the simulation catches up with the wall clock.
	tick = 20 * time.Millisecond
	// maxLag is the most time that it makes up for. It skips a longer stall.
	maxLag = time.Second
)

// clock ties simulated time to the switches' clocks and to the wall clock.
type clock struct {
	// powerOn is when the switches' clocks read 0. It has no monotonic reading, since that stands still while a machine sleeps.
	powerOn time.Time
	// skipped is how far the switches' clocks are ahead of simulated time. It and powerOn are whole milliseconds.
	skipped time.Duration
}

func newClock() clock { return clock{powerOn: time.Now().Truncate(time.Millisecond)} }

// switchTime returns what the switches' clocks read at a simulated time.
func (c *clock) switchTime(at time.Duration) uint64 { return uint64(at + c.skipped) }

// fromSwitchTime is the inverse of switchTime.
func (c *clock) fromSwitchTime(reading uint64) time.Duration {
	return time.Duration(reading) - c.skipped
}

// fromWallTime returns the simulated time that stands for a wall time.
func (c *clock) fromWallTime(wall time.Time) time.Duration { return wall.Sub(c.powerOn) - c.skipped }

// clockZero returns the nearest wall time at which the switches' clocks, which wrap, read 0. Any goroutine may call it.
func (c *clock) clockZero() time.Time {
	const turn = 2 * store.ClockReach
	return c.powerOn.Add(time.Since(c.powerOn).Round(turn))
}

// followWallClock runs the simulation until ctx ends. It leaves no packet between two switches.
func (n *network) followWallClock(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			n.drain()
			return
		case <-ticker.C:
			n.catchUp(time.Now())
		}
	}
}

// catchUp brings the simulation to a wall time. If the wall clock was set back, the simulation waits for it.
func (n *network) catchUp(wall time.Time) {
	due := n.fromWallTime(wall)
	if due-n.now > maxLag {
		n.skipTo(wall)
		return
	}
	n.runUntil(due)
}

// skipTo moves the switches' clocks on to a wall time, with no traffic on the way. The fabric is emptied
// first: a packet whose records lay on both sides of the gap would look like a drop.
func (n *network) skipTo(wall time.Time) {
	n.drain()
	gap := n.fromWallTime(wall) - n.now
	n.skipped += max(gap, 0).Truncate(time.Millisecond)
}

// drain runs the simulation until no packet is in a switch, or between two.
func (n *network) drain() {
	for n.isBusy() {
		n.step()
	}
}
