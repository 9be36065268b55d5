package tcptrack

import (
	"slices"
	"time"
)

// A switch lies between the hosts, so a round trip has two parts: from the switch to each host and back.
// One is measured from a segment to its ACK, or from an ACK's timestamp to the data that echoes it.

type sentSegment struct{ end, time int64 }

type sentStamp struct {
	stamp uint32
	// time is that of the first ACK with the stamp, and acked is the place that the last one acknowledged.
	time, acked int64
}

// roundTrips is the measurements of one part.
type roundTrips struct {
	count          uint64
	latest, lowest time.Duration
	// bound is the lowest of the answers that may have been held back, or 0.
	bound time.Duration
	// sample has one in 1<<thinning of the measurements, evenly spread.
	sample   []time.Duration
	thinning uint8
}

const sampleSize = 64

func (r *roundTrips) add(d time.Duration) {
	if r.count == 0 || d < r.lowest {
		r.lowest = d
	}
	r.latest = d
	if len(r.sample) == sampleSize {
		for i := range sampleSize / 2 {
			r.sample[i] = r.sample[2*i]
		}
		r.sample = r.sample[:sampleSize/2]
		r.thinning++
	}
	if r.count%(1<<r.thinning) == 0 {
		r.sample = append(r.sample, d)
	}
	r.count++
}

// median returns -1 if there is no measurement.
func (r *roundTrips) median() time.Duration {
	if r.count == 0 {
		return -1
	}
	return slices.Sorted(slices.Values(r.sample))[(len(r.sample)-1)/2]
}

// expects reports whether a measurement is not much longer than the latest.
func (r *roundTrips) expects(d time.Duration) bool {
	const jitter = 200 * time.Microsecond
	return r.count > 0 && d <= r.latest+r.latest/4+jitter
}

// fitsAckTimer reports whether a measurement exceeds the latest by the time for which common stacks delay an ACK.
func (r *roundTrips) fitsAckTimer(d time.Duration) bool {
	excess := (d - r.latest).Milliseconds()
	return r.count > 0 && (excess >= 35 && excess < 55 || excess >= 195 && excess < 220)
}

// measure takes the time that a side took to answer. Unless it is prompt, the side may have waited first.
func (t *Tracker) measure(side Side, d time.Duration, prompt bool, seen *SeenSegment) {
	if d < 0 {
		return
	}
	own, other := &t.hosts[side].trips, &t.hosts[side.Other()].trips
	seen.Answer = d
	if !prompt {
		if own.bound == 0 || d < own.bound {
			own.bound = d
		}
		return
	}
	own.add(d)
	if other.count > 0 {
		seen.RTT = d + other.latest
		t.maxRTT = max(t.maxRTT, seen.RTT)
	}
}

// takeAck takes the acknowledgement number of a side's segment.
func (t *Tracker) takeAck(from Side, s *Segment, seen *SeenSegment) {
	sender, peer := &t.hosts[from], &t.hosts[from.Other()]
	acked := peer.place(s.Ack)
	seen.Ack = acked
	if acked <= peer.acked {
		return
	}
	peer.acked = acked
	peer.pace.repairing = peer.pace.repairing || peer.pace.duplicateAck
	peer.pace.duplicateAck = false
	t.waits.unseen = t.waits.unseen || peer.hasNext && acked > peer.next

	var answered *sentSegment
	for peer.unacked.len() > 0 && peer.unacked.front().end <= acked {
		answered = peer.unacked.front()
		peer.unacked.pop()
	}
	// An ACK that leaves more to acknowledge has not waited for anything.
	prompt := acked < peer.next || s.has(SYN)
	if answered != nil && answered.end == acked {
		d := time.Duration(s.Time - answered.time)
		switch {
		case prompt || sender.trips.expects(d):
			prompt = true
		case s.length() == 0:
			prompt = !sender.trips.fitsAckTimer(d) && s.Window > 0
		}
		t.measure(from, d, prompt, seen)
	}
	if prompt {
		peer.pace.promptAck = s.Time
	}
}

// takeStamps takes the timestamps of a segment that starts at some place.
func (t *Tracker) takeStamps(from Side, s *Segment, start int64, seen *SeenSegment) {
	if !s.hasStamps {
		return
	}
	sender, peer := &t.hosts[from], &t.hosts[from.Other()]
	switch {
	case s.length() > 0:
	case s.stamp != sender.lastStamp:
		sender.stamps.push(sentStamp{stamp: s.stamp, time: s.Time, acked: peer.acked})
	case sender.stamps.len() > 0 && sender.stamps.back().stamp == s.stamp:
		sender.stamps.back().acked = peer.acked
	}
	sender.lastStamp = s.stamp

	var echoed *sentStamp
	for peer.stamps.len() > 0 && int32(s.echo-peer.stamps.front().stamp) >= 0 {
		echoed = peer.stamps.front()
		peer.stamps.pop()
	}
	isNextData := s.Payload > 0 && start == sender.next
	if echoed == nil || echoed.stamp != s.echo || !isNextData || seen.Answer >= 0 {
		return
	}

	// A sender that had more on its way, or was waiting for room, sent this as soon as it could.
	d := time.Duration(s.Time - echoed.time)
	wasBusy := start > echoed.acked || sender.window.full && t.scaleKnown(from.Other()) || sender.trips.count == 0 && sender.pace.wasFull
	pause := time.Duration(s.Time - t.waits.since)
	mayHaveIdled := sender.pace.ranOut(pause) && pause > d/8
	prompt := wasBusy && !mayHaveIdled || sender.trips.expects(d)
	t.measure(from, d, prompt, seen)
}
