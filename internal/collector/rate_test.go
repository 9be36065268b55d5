package collector

import (
	"testing"
	"time"
)

func TestARateFollowsTheLastSeconds(t *testing.T) {
	const tick = 100 * time.Millisecond
	now := time.Unix(1000, 0)
	m := newRateMeter(now)
	var count uint64
	var lastRise time.Time
	for _, perTick := range []uint64{0, 50, 7000, 0, 3} {
		for range 25 {
			now = now.Add(tick)
			count += perTick
			m.note(now, count)
		}
		if perTick > 0 {
			lastRise = now
		}
		got := m.perSecond(now)
		if uint64(got+0.5) != 10*perTick || !m.lastRise.Equal(lastRise) {
			t.Errorf("at %d a tick, the rate is %v and the last rise at %v", perTick, got, m.lastRise)
		}
	}
}
