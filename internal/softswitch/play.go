package softswitch

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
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

// Played says how many packets were sent, and how long that took.
type Played struct {
	Packets uint64
	Elapsed time.Duration
}

var powerOn = time.Now()

// Clock returns what the clock of a switch in this process reads at t.
func Clock(t time.Time) uint64 { return uint64(t.Sub(powerOn)) }

// Play runs until the source or the count is used up, or ctx ends.
func (s *Switch) Play(ctx context.Context, play Play) (Played, error) {
	batch := make([]Packet, min(cmp.Or(play.Batch, BatchSize), BatchSize))
	last := Clock(time.Now())
	var played uint64
	return Pace(ctx, play.Rate, play.Count, len(batch), func(room int) (int, error) {
		n, err := play.Source.Next(batch[:room])
		if !play.KeepTimes {
			last = spread(batch[:n], last, Clock(time.Now()))
		}
		s.Process(batch[:n])
		played += uint64(n)
		if play.Between != nil {
			play.Between(played)
		}
		return n, err
	})
}

// spread gives packets evenly spaced times after from, the last of them at to. It returns to.
func spread(packets []Packet, from, to uint64) uint64 {
	step := (to - from) / uint64(max(len(packets), 1))
	for i := range packets {
		packets[i].Time = to - uint64(len(packets)-1-i)*step
	}
	return to
}

// PlayAtFileRate plays an endless source at the rate that a file holds, until ctx
// ends. It pauses while the file holds no rate, or 0.
func (s *Switch) PlayAtFileRate(ctx context.Context, source Source, path string) {
	const interval = 20 * time.Millisecond
	for host.Sleep(ctx, interval) {
		rate := readRate(path)
		if rate <= 0 {
			continue
		}
		playing, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			for readRate(path) == rate && ctx.Err() == nil {
				time.Sleep(interval)
			}
		}()
		_, _ = s.Play(playing, Play{Source: source, Rate: rate}) // an endless source never fails
	}
}

// readRate returns the rate that a file holds, or 0 if it holds none.
func readRate(path string) float64 {
	text, _ := os.ReadFile(path)
	rate, _ := units.ParseRate(string(text))
	return rate
}
