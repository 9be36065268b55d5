package collector

import (
	"slices"

	"github.com/ringtap/ringtap/internal/collector/books"
)

const (
	// keptClosed is how many closed streams a collector remembers.
	keptClosed = 1000
	// keptWhole is how many of the latest list every missing range. The others list books.KeptRanges.
	keptWhole = 16
)

// closedStreams is the latest closed streams, in the order that they closed. The collector's mu guards it.
type closedStreams struct {
	list []books.Stream
}

// add adds a stream, and forgets the oldest if there are too many.
func (c *closedStreams) add(s books.Stream) {
	c.list = append(c.list, s)
	if len(c.list) > keptWhole {
		older := &c.list[len(c.list)-1-keptWhole]
		*older = older.WithMissing(books.KeptRanges)
	}
	if len(c.list) > keptClosed {
		c.list[0] = books.Stream{} // so that its memory can be freed
		c.list = c.list[1:]
	}
}

func (c *closedStreams) index(epoch uint32) int {
	return slices.IndexFunc(c.list, func(s books.Stream) bool { return s.Target.Epoch == epoch })
}

func (c *closedStreams) find(epoch uint32) (s books.Stream, found bool) {
	i := c.index(epoch)
	if i < 0 {
		return books.Stream{}, false
	}
	return c.list[i], true
}

// replace adds a stream as the latest, and takes out its earlier description if there is one.
func (c *closedStreams) replace(s books.Stream) {
	i := c.index(s.Target.Epoch)
	if i >= 0 {
		c.list = slices.Delete(c.list, i, i+1)
	}
	c.add(s)
}

// unsettled returns the closed streams whose final counts may yet come.
func (c *Collector) unsettled() []books.Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed.unsettled()
}

func (c *closedStreams) unsettled() (streams []books.Stream) {
	for i := range c.list {
		if c.list[i].State != books.Settled {
			streams = append(streams, c.list[i])
		}
	}
	return streams
}
