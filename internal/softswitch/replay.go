package softswitch

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/source/capture"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/store"
)

// shortenedJump takes the place of a jump in time that the switch's clock cannot carry.
const shortenedJump = 24 * time.Hour

// Replay is a Source that plays a capture once. Packets of the capture's first
// interface enter at port 1, those of its second at port 2, and so on.
type Replay struct {
	reader *capture.Reader
	ipOnly bool
	next   capture.Packet
	err    error // what ended the capture
	held   bool  // next has been read and not played
	data   []byte

	// Times in ns since the Unix epoch. The switch's clock reads 0 at origin.
	origin, previous int64
	shown            atomic.Int64 // the last packet's time on the switch
	jumps            int
	notIP            uint64
}

// NewReplay reads up to the capture's first packet. With ipOnly it passes over
// the packets that cannot make a record.
func NewReplay(reader *capture.Reader, ipOnly bool) (*Replay, error) {
	r := &Replay{reader: reader, ipOnly: ipOnly}
	if r.advance(); r.err != nil && !errors.Is(r.err, io.EOF) {
		return nil, r.err
	}
	r.origin, r.previous = r.next.Time, r.next.Time
	r.shown.Store(r.origin)
	return r, nil
}

func (r *Replay) advance() {
	var h headers
	for !r.held && r.err == nil {
		if r.err = r.reader.Next(&r.next); r.err != nil {
			return
		}
		h.parse(r.next.Data, r.next.Length)
		if r.held = h.ip != nil || !r.ipOnly && r.next.Data != nil; h.ip == nil {
			r.notIP++
		}
	}
}

// Next implements Source.
func (r *Replay) Next(batch []Packet) (n int, err error) {
	const enough = 1 << 20
	r.data = r.data[:0]
	// Packets from a pipe are not kept waiting for more.
	for ; n < len(batch) && len(r.data) < enough && (n == 0 || !r.reader.Waiting()); n++ {
		if r.advance(); !r.held {
			return n, r.err
		}
		start := len(r.data)
		r.data, r.held = append(r.data, r.next.Data...), false
		batch[n] = Packet{
			Data: r.data[start:], Length: r.next.Length, Time: uint64(r.show(r.next.Time) - r.origin),
			Port: uint16(1 + r.next.Interface%(p4src.MaxPort-1)),
		}
	}
	return n, nil
}

// show returns the time that a packet gets: its own, whenever the clock can reach that.
func (r *Replay) show(t int64) int64 {
	inReach := func(d time.Duration) bool { return d.Abs() < store.ClockReach-time.Hour }
	since := func(earlier int64) time.Duration { return time.Unix(0, t).Sub(time.Unix(0, earlier)) }
	shown := r.shown.Load()
	switch step := since(r.previous); {
	case inReach(since(shown)):
		shown = t
	case inReach(step):
		shown += int64(step)
	default:
		shown += int64(max(min(step, shortenedJump), -shortenedJump))
		r.jumps++
	}
	r.previous = t
	r.shown.Store(shown)
	return shown
}

// ClockZero returns the wall time nearest to the last packet at which the
// switch's clock read 0. It may be called while the replay runs.
func (r *Replay) ClockZero() time.Time {
	const turn = 2 * int64(store.ClockReach)
	return time.Unix(0, r.origin+(r.shown.Load()-r.origin+turn/2)&^(turn-1))
}

// NotIP returns how many packets so far could make no record.
func (r *Replay) NotIP() uint64 { return r.notIP }

// Warnings says what was wrong with the capture, as far as it has been played.
func (r *Replay) Warnings() []string {
	warnings := r.reader.Warnings()
	if r.jumps > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: its time jumps further than a switch's clock can carry, %d times; each jump was shortened to 24 hours, which shifts the times after it",
			r.reader.Name(), r.jumps))
	}
	return warnings
}
