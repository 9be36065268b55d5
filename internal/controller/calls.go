package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// briefWait is how long a pass waits for a call to a collector before it goes on without the answer.
	briefWait = 100 * time.Millisecond
	// overdueAfter is how long a stream may take to open or close before the switch counts as not ready.
	overdueAfter = time.Second
)

// call is a call to a collector. It runs in a goroutine of its own, so that no pass has to wait for it.
type call struct {
	collector *collectorWorker
	kind      callKind
	started   time.Time

	done chan struct{}
	// finish takes the outcome into the driver's state. It is set when done is closed, and runs in the driver's goroutine.
	finish func()
}

type callKind string

const (
	relaying callKind = "relaying"
	opening  callKind = "opening"
	closing  callKind = "closing"
)

func (c *call) hasEnded() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// calls is the calls of one driver whose outcomes it has not taken yet.
type calls struct {
	list []*call
	// streamCallEnded gets a value when a call that opens or closes a stream ends.
	streamCallEnded chan struct{}
}

func newCalls() *calls { return &calls{streamCallEnded: make(chan struct{}, 1)} }

// start runs do, which must not touch the driver's state. The function that it returns may.
func (cs *calls) start(collector *collectorWorker, kind callKind, do func() (finish func())) *call {
	c := &call{collector: collector, kind: kind, started: time.Now(), done: make(chan struct{})}
	cs.list = append(cs.list, c)
	go func() {
		c.finish = do()
		close(c.done)
		if kind == relaying {
			return
		}
		select {
		case cs.streamCallEnded <- struct{}{}:
		default:
		}
	}()
	return c
}

// await waits until a call has ended, or has run for the time limit. If it has ended, await takes its outcome.
func (cs *calls) await(ctx context.Context, c *call, limit time.Duration) {
	select {
	case <-c.done:
	case <-ctx.Done():
	case <-time.After(time.Until(c.started.Add(limit))):
	}
	if c.hasEnded() {
		c.finish()
		cs.list = slices.DeleteFunc(cs.list, func(other *call) bool { return other == c })
	}
}

// finishEnded takes the outcomes of all calls that have ended.
func (cs *calls) finishEnded() {
	cs.list = slices.DeleteFunc(cs.list, func(c *call) bool {
		if !c.hasEnded() {
			return false
		}
		c.finish()
		return true
	})
}

// sleep waits for a time, or until a call that opens or closes a stream has ended.
func (cs *calls) sleep(ctx context.Context, duration time.Duration) {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	for !slices.ContainsFunc(cs.streamCalls(), (*call).hasEnded) {
		select {
		case <-cs.streamCallEnded:
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// streamCalls returns the calls that open or close a stream.
func (cs *calls) streamCalls() []*call {
	return slices.DeleteFunc(slices.Clone(cs.list), func(c *call) bool { return c.kind == relaying })
}

func (cs *calls) anyOpening() bool {
	return slices.ContainsFunc(cs.list, func(c *call) bool { return c.kind == opening })
}

// busy reports whether a collector is opening or closing a stream.
func (cs *calls) busy(collector *collectorWorker) bool {
	return slices.ContainsFunc(cs.streamCalls(), func(c *call) bool { return c.collector == collector })
}

// relayTo returns the relay that a collector has not answered yet, or nil.
func (cs *calls) relayTo(collector *collectorWorker) *call {
	for _, c := range cs.list {
		if c.collector == collector && c.kind == relaying {
			return c
		}
	}
	return nil
}

// overdue returns an error for each stream that takes long to open or close.
func (cs *calls) overdue() (failures error) {
	for _, c := range cs.streamCalls() {
		if time.Since(c.started) >= overdueAfter {
			err := fmt.Errorf("collector %s is slow in %s a stream: unless its rings are large, see whether it hangs",
				c.collector.config.Name, c.kind)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
