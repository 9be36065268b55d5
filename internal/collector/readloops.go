package collector

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/store"
)

// This file starts the read loops, and shares the streams out between them.

func (c *Collector) startReadLoops() {
	c.readLoops.Store(new([]*readLoop))
	for range max(c.config.Readers, len(c.config.ReaderCPUs), 1) {
		c.addReadLoop()
	}
	notifier, notified := c.engine.(engine.Notifier)
	if !notified {
		return
	}
	notifier.Notify(func(frames int) {
		for _, loop := range *c.readLoops.Load() {
			loop.written(frames)
		}
	})
}

func (c *Collector) addReadLoop() *readLoop {
	_, notified := c.engine.(engine.Notifier)
	loop := newReadLoop(uint64(c.config.RingSize)/store.RecordSize, notified)
	before := *c.readLoops.Load()
	c.readLoops.Store(new(append(slices.Clone(before), loop)))
	c.background.Go(func() {
		c.config.ReaderCPUs.Pin(len(before))
		loop.run(c.stop)
	})
	return loop
}

// readLoopFor chooses the loop for a new stream. Each lane of a switch gets a loop to itself, and a new one
// if need be, for as long as there are cores and the readers are not pinned. The caller holds openMu.
func (c *Collector) readLoopFor(source books.Source) *readLoop {
	loops := *c.readLoops.Load()
	best := slices.MinFunc(loops, func(a, b *readLoop) int {
		return cmp.Or(a.otherLanes(source)-b.otherLanes(source), a.streamCount()-b.streamCount())
	})
	mayAdd := len(loops) < runtime.GOMAXPROCS(0) && len(c.config.ReaderCPUs) == 0
	if best.otherLanes(source) > 0 && mayAdd {
		return c.addReadLoop()
	}
	return best
}

// otherLanes counts the loop's streams that are other lanes of a source's switch.
func (l *readLoop) otherLanes(source books.Source) (count int) {
	for _, s := range *l.streams.Load() {
		if s.source.Switch == source.Switch && s.source.Lane != source.Lane {
			count++
		}
	}
	return count
}
