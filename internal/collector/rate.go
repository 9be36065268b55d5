package collector

import "time"

// rateStep is how often a rate's window moves on. So a rate is over the last one or two of these.
const rateStep = time.Second

// rateMeter measures how fast a count rises.
type rateMeter struct {
	older, newer reading
	// lastRise is zero until the count has risen.
	lastRise time.Time
	count    uint64
}

type reading struct {
	at    time.Time
	count uint64
}

func newRateMeter(start time.Time) rateMeter {
	return rateMeter{older: reading{at: start}, newer: reading{at: start}}
}

// note takes the count. It must be called several times in each rateStep.
func (m *rateMeter) note(now time.Time, count uint64) {
	if count > m.count {
		m.lastRise = now
	}
	m.count = count
	if now.Sub(m.newer.at) >= rateStep {
		m.older = m.newer
		m.newer = reading{at: now, count: count}
	}
}

func (m *rateMeter) perSecond(now time.Time) float64 {
	const shortestWindow = 10 * time.Millisecond
	return float64(m.count-m.older.count) / max(now.Sub(m.older.at), shortestWindow).Seconds()
}
