package softswitch

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
)

// Pace asks send for up to batch packets at a time, at a rate, until count are
// sent, send fails or returns io.EOF, or ctx ends. A rate or count of 0 is no limit.
// It keeps to its schedule whatever the receiver does: after a delay it catches up.
func Pace(ctx context.Context, rate float64, count uint64, batch int, send func(n int) (int, error)) (done Played, err error) {
	const minNap, maxNap = 50 * time.Microsecond, 50 * time.Millisecond
	start := time.Now()
	for ctx.Err() == nil && err == nil && (count == 0 || done.Packets < count) {
		room := uint64(batch)
		if count > 0 {
			room = min(room, count-done.Packets)
		}
		if rate > 0 {
			// What comes due within the shortest nap goes together.
			least, due := min(float64(room), 1+rate*minNap.Seconds()), rate*time.Since(start).Seconds()-float64(done.Packets)
			if due < least {
				host.Nap(min(time.Duration((least-due)/rate*1e9), maxNap))
				continue
			}
			room = min(room, uint64(due))
		}
		var n int
		n, err = send(int(room))
		done.Packets += uint64(n)
	}
	if done.Elapsed = time.Since(start); errors.Is(err, io.EOF) {
		err = nil
	}
	return done, err
}
