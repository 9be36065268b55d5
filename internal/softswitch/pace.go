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
	for ctx.Err() == nil && err == nil {
		if count > 0 && done.Packets >= count {
			break
		}
		room := uint64(batch)
		if count > 0 {
			room = min(room, count-done.Packets)
		}
		if rate > 0 {
			due := rate*time.Since(start).Seconds() - float64(done.Packets)
			// Wait for as many packets as come due in the shortest nap, so that they go together.
			least := min(float64(room), 1+rate*minNap.Seconds())
			if due < least {
				wait := time.Duration((least - due) / rate * 1e9)
				host.Nap(min(wait, maxNap))
				continue
			}
			room = min(room, uint64(due))
		}
		var n int
		n, err = send(int(room))
		done.Packets += uint64(n)
	}
	done.Elapsed = time.Since(start)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return done, err
}
