package engine

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
)

const (
	// chunkSize is the unit in which a frameQueue holds frames.
	chunkSize = 64 << 10
	// framesAtOnce is how many frames the receiver handles while the next ones are fetched.
	framesAtOnce = 32
	// prefetchAhead is how many bytes those next ones are.
	prefetchAhead = 4 << 10

	// moderation is how long frames gather before a receiver that has emptied the queue looks again.
	// To wake it for each chunk would take more of the sender's time than the frames do.
	moderation = time.Millisecond
)

// frameQueue takes frames from one core to another, as a NIC's receive queue does.
type frameQueue struct {
	wait    bool
	full    chan *chunk
	free    chan *chunk
	stop    chan struct{}
	dropped atomic.Uint64

	sendMu sync.Mutex
	staged []byte // the next chunk's content, in the sender's cache
	// draining is set from when the queue overflows until it is half empty. So in
	// overload the frames that pass are long runs, and not one chunk here and one there.
	draining bool
}

type chunk struct {
	data []byte
	ends []int32       // where each frame ends in data
	done chan struct{} // set in an empty chunk that flush waits for
}

func newFrameQueue(size int, wait bool) *frameQueue {
	chunks := max(size/chunkSize, 1)
	q := &frameQueue{wait: wait, full: make(chan *chunk, chunks), free: make(chan *chunk, chunks), stop: make(chan struct{})}
	for range chunks {
		c := new(chunk)
		// A queue that drops gets all its memory now, already touched: a page fault
		// while the queue fills would make it fill further.
		if !wait {
			c.data = bytes.Repeat([]byte{1}, chunkSize)
			c.ends = make([]int32, chunkSize/recordSize)
		}
		q.free <- c
	}
	return q
}

func (q *frameQueue) send(frames [][]byte) {
	q.sendMu.Lock()
	defer q.sendMu.Unlock()
	for len(frames) > 0 {
		c := q.takeFree()
		if c == nil {
			q.dropped.Add(uint64(len(frames)))
			return
		}
		frames = q.stage(c, frames)
		if len(c.data) < len(q.staged) {
			c.data = make([]byte, max(chunkSize, len(q.staged)))
		}
		// The receiver's core read the chunk last. Ordinary stores would each wait for it to give up a cache line.
		host.StreamCopy(c.data, q.staged)
		q.enqueue(c)
	}
}

// stage packs as many frames as fit a chunk, and returns the rest. The first frame is taken whatever its size.
func (q *frameQueue) stage(c *chunk, frames [][]byte) (rest [][]byte) {
	staged := q.staged[:0]
	ends := c.ends[:0]
	for i, frame := range frames {
		if i > 0 && len(staged)+len(frame) > chunkSize {
			break
		}
		staged = append(staged, frame...)
		ends = append(ends, int32(len(staged)))
	}
	q.staged = staged
	c.ends = ends
	return frames[len(ends):]
}

// takeFree returns an empty chunk. It returns nil if frames are to be dropped, or if the queue stops.
func (q *frameQueue) takeFree() *chunk {
	if !q.wait {
		free := len(q.free) // no other goroutine takes any
		q.draining = free == 0 || q.draining && free < cap(q.free)/2
		if q.draining {
			return nil
		}
	}
	select {
	case c := <-q.free:
		return c
	case <-q.stop:
		return nil
	}
}

func (q *frameQueue) enqueue(c *chunk) {
	select {
	case q.full <- c:
	case <-q.stop:
	}
}

// flush waits until the frames sent so far have been handled, or the queue stops.
func (q *frameQueue) flush() {
	marker := &chunk{done: make(chan struct{})}
	q.enqueue(marker)
	select {
	case <-marker.done:
	case <-q.stop:
	}
}

// receive gives the frames to handle, in order, until the queue stops.
func (q *frameQueue) receive(handle func(frames [][]byte)) {
	frames := make([][]byte, 0, framesAtOnce)
	for {
		select {
		case <-q.stop:
			return
		case c := <-q.full:
			if c.done != nil {
				close(c.done)
				continue
			}
			c.unpack(frames, handle)
			q.free <- c
		}
		if !q.wait && len(q.full) == 0 {
			time.Sleep(moderation)
		}
	}
}

// unpack gives the chunk's frames to handle, as many at a time as scratch can hold.
func (c *chunk) unpack(scratch [][]byte, handle func(frames [][]byte)) {
	size := c.ends[len(c.ends)-1]
	var start, fetched int32
	for ends := range slices.Chunk(c.ends, cap(scratch)) {
		ahead := min(ends[len(ends)-1]+prefetchAhead, size)
		host.PrefetchRange(c.data[fetched:ahead])
		fetched = ahead

		frames := scratch[:0]
		for _, end := range ends {
			frames = append(frames, c.data[start:end])
			start = end
		}
		handle(frames)
	}
}
