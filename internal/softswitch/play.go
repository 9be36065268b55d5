package softswitch

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/ringtap/ringtap/internal/host"
)

// Source makes packets.
type Source interface {
	// Next fills the start of batch, which holds at most BatchSize packets, and
	// returns how many that was. Their data is valid until the next call. It
	// returns io.EOF, perhaps with packets, at the end.
	Next(batch []Packet) (int, error)
}

// Play describes traffic to send through a switch.
type Play struct {
	Source Source
	// Rate is in packets a second. With 0 they go as fast as they can.
	Rate float64
	// Count ends the play after so many packets, unless it is 0.
	Count uint64
	// Batch, if set, is the most packets in a batch.
	Batch int
	// KeepTimes leaves the packets the times that the source gave them.
	KeepTimes bool
	// Between, if set, is called after each batch with the packets so far.
	Between func(played uint64)
}

// Played is what a play came to.
type Played struct {
	Packets uint64
	Elapsed time.Duration
}

var powerOn = time.Now()

// Clock returns what the clock of a switch in this process reads at t.
func Clock(t time.Time) uint64 { return uint64(t.Sub(powerOn)) }

// Play runs until the source or the count is used up, or ctx ends. It keeps to
// its schedule whatever the receiver does: after a delay it catches up.
func (s *Switch) Play(ctx context.Context, play Play) (done Played, err error) {
	batch := make([]Packet, BatchSize)
	if play.Batch > 0 && play.Batch < BatchSize {
		batch = batch[:play.Batch]
	}
	start := time.Now()
	last := Clock(start)
	for ctx.Err() == nil && err == nil && (play.Count == 0 || done.Packets < play.Count) {
		room, now := uint64(len(batch)), time.Now()
		if play.Count > 0 {
			room = min(room, play.Count-done.Packets)
		}
		if play.Rate > 0 {
			due := play.Rate * now.Sub(start).Seconds()
			if ahead := float64(done.Packets+1) - due; ahead > 0 {
				host.Nap(min(max(time.Duration(ahead/play.Rate*1e9), 50*time.Microsecond), 50*time.Millisecond))
				continue
			}
			room = min(room, uint64(due)-done.Packets)
		}
		var n int
		if n, err = play.Source.Next(batch[:room]); !play.KeepTimes {
			last = spread(batch[:n], last, Clock(time.Now()))
		}
		s.Process(batch[:n])
		if done.Packets += uint64(n); play.Between != nil {
			play.Between(done.Packets)
		}
	}
	if done.Elapsed = time.Since(start); errors.Is(err, io.EOF) {
		err = nil
	}
	return done, err
}

// spread times packets evenly after from, up to to. It returns to.
func spread(packets []Packet, from, to uint64) uint64 {
	step := (to - from) / uint64(max(len(packets), 1))
	for i := range packets {
		packets[i].Time = to - uint64(len(packets)-1-i)*step
	}
	return to
}
