package tcptrack

import (
	"cmp"
	"time"
)

// Limit is what a connection waits for.
type Limit uint8

// The limits.
const (
	// Unknown is time that the records do not explain.
	Unknown Limit = iota
	// Network is round trips, queues and the repair of losses.
	Network
	// Receiver is a receive window that is full.
	Receiver
	// QuietSender is a host that could have sent and did not, and QuietServer is that host if it is a server that owes an answer.
	QuietSender
	QuietServer

	limitCount
)

// String returns the limit's name in an answer.
func (l Limit) String() string {
	return [limitCount]string{"unknown", "network", "receiver", "sender", "server"}[l]
}

// Times is how long a connection waited for each limit.
type Times [limitCount]time.Duration

// Longest returns the limit that took most time. It is Unknown if the time that is not explained could make that another.
func (t *Times) Longest() (longest Limit) {
	var first, second time.Duration
	for limit := Network; limit < limitCount; limit++ {
		second = max(second, min(first, t[limit]))
		if t[limit] > first {
			longest, first = limit, t[limit]
		}
	}
	if first < second+t[Unknown] {
		return Unknown
	}
	return longest
}

// waits shares out a connection's time. A wait lasts from one segment that uses sequence numbers to the next.
type waits struct {
	times Times
	// since is when the current wait began, with a segment of last's.
	since int64
	last  Side
	// unseen means that a host has sent something in this wait that has no record.
	unseen bool
	// asked means that the last data was the client's.
	asked bool
}

// ending is what ends a wait.
type ending struct {
	by   Side
	time int64
	// repeats is set for a retransmission, and closes for a FIN without data, a RST, or the end of the records.
	repeats, closes bool
}

// pace is what a host's last segments say of whether it has more to send.
type pace struct {
	// segment is the largest payload so far, up to the MSS.
	segment uint32
	// wasFull, wasSmaller and wasPushed are of the last segment. Smaller is less than the largest.
	wasFull, wasSmaller, wasPushed bool
	// gaps are the two waits before it, the later first.
	gaps [2]time.Duration
	// promptAck is when the peer last acknowledged more without delay.
	promptAck int64
	// duplicateAck means that the peer's last ACK was one. After a retransmission, a loss is being repaired until the
	// place repairedAt is acknowledged. lossy counts down the segments after one that was surely needed.
	duplicateAck bool
	repairedAt   int64
	repairing    bool
	lossy        uint8
}

const (
	// smallestFullSegment stands in for an MSS that was not seen.
	smallestFullSegment = 1200
	// longestPacing is the longest pause between full segments that is put down to a slow path.
	longestPacing = 50 * time.Millisecond
	// shortestTimeout is Linux's lowest retransmission timeout.
	shortestTimeout = 200 * time.Millisecond
	lossySegments   = 64
)

// ranOut reports whether the last segment, which some pause has followed, ended what the application had written.
func (p *pace) ranOut(pause time.Duration) bool {
	endsBurst := p.gaps[0] < pause/8
	return p.wasPushed && !p.wasFull && (p.wasSmaller || !endsBurst)
}

// startWait takes a side's segment that has brought it to the place next.
func (t *Tracker) startWait(from Side, s *Segment, next int64, repeats bool) {
	sender := &t.hosts[from]
	p := &sender.pace
	mss := uint32(min(sender.offer.mss, t.hosts[from.Other()].offer.mss))
	if mss > uint32(s.optionBytes) {
		mss -= uint32(s.optionBytes)
		p.segment = max(p.segment, min(s.Payload, mss))
		p.wasFull = s.Payload > 0 && s.Payload%mss == 0 // segmentation offload makes multiples
	} else {
		p.segment = max(p.segment, s.Payload)
		p.wasFull = s.Payload == p.segment && s.Payload >= smallestFullSegment
	}
	p.wasSmaller = s.Payload != p.segment

	p.lossy -= min(p.lossy, 1)
	if repeats && !s.has(SYN) {
		p.repairedAt = next
	}
	if repeats && (p.duplicateAck || p.repairing) {
		p.lossy = lossySegments
	}
	p.repairing = p.duplicateAck || sender.acked < p.repairedAt
	if s.Payload > 0 {
		t.waits.asked = from == Client
		t.fillWindow(from, s.Time, next)
	}
	cutToFit := sender.window.full && t.scaleKnown(from.Other()) // such a segment is pushed too
	p.wasPushed = s.has(PSH) && !cutToFit
	t.waits.last = from
}

// endWait shares out the time since the wait began: first to the receiver, then to the network, and the rest to a quiet host.
func (t *Tracker) endWait(e ending) {
	w := &t.waits
	e.time = max(e.time, w.since)
	length := time.Duration(e.time - w.since)
	windowTime, windowLimit := t.windowTime(e, length)
	pathTime, pathLimit := t.pathTime(e, length)
	start := w.since
	t.spend(start+int64(windowTime), windowLimit)
	t.spend(start+int64(pathTime), pathLimit)
	if w.since < e.time {
		t.spendQuiet(e)
	}

	p := &t.hosts[e.by].pace
	p.gaps = [2]time.Duration{length, p.gaps[0]}
	if e.by != w.last {
		p.gaps = [2]time.Duration{}
	}
	w.since = e.time
	w.unseen = false
}

// spend gives the time up to some instant to a limit.
func (t *Tracker) spend(until int64, limit Limit) {
	w := &t.waits
	if until <= w.since {
		return
	}
	w.times[limit] += time.Duration(until - w.since)
	if t.Trace != nil {
		t.Trace.Wait(w.since, until, limit)
	}
	w.since = until
}

// windowTime returns how much of a wait a host spent before a full window, and what that counts as.
func (t *Tracker) windowTime(e ending, length time.Duration) (time.Duration, Limit) {
	side := e.by
	if t.hosts[side.Other()].window.isZero() && side.Other() == t.waits.last {
		side = side.Other()
	}
	sender := &t.hosts[side]
	w := &sender.window
	isFull := w.wasZero || w.full && t.scaleKnown(side.Other()) && !e.closes
	if !isFull || sender.SentFIN {
		return 0, Unknown
	}
	held := length
	if w.opened != 0 {
		held = min(time.Duration(w.opened-t.waits.since)+2*sender.trips.latest, length)
	}
	if !w.wasZero && t.congested(e, length) {
		return held, Network
	}
	return held, Receiver
}

// congested reports whether a wait shows a loss or a queue, behind which any window fills.
// A queue makes the round trip long, and gives its segments out one by one.
func (t *Tracker) congested(e ending, length time.Duration) bool {
	sender, receiver := &t.hosts[e.by], &t.hosts[e.by.Other()]
	trip := sender.trips.latest + receiver.trips.latest
	queued := trip > 2*(sender.trips.lowest+receiver.trips.lowest)+time.Millisecond && length < trip/3
	return e.repeats || sender.pace.repairing || sender.pace.duplicateAck || queued
}

// pathTime returns how much of a wait the path explains, and what that counts as.
func (t *Tracker) pathTime(e ending, length time.Duration) (time.Duration, Limit) {
	sender, peer := &t.hosts[e.by], &t.hosts[e.by.Other()]
	p := &sender.pace
	goesOn := e.by == t.waits.last
	switch {
	case peer.Segments == 0:
		return length, Unknown
	case e.repeats || !sender.SentACK:
		return length, Network
	case goesOn && !e.closes && p.wasFull && p.lossy > 0 && length >= shortestTimeout:
		return length, Network // what it sent meanwhile was lost before the switch
	case goesOn && !p.repairing && p.ranOut(length):
		return 0, Unknown
	}

	// A host goes on when the other's segment has reached it. If it sent the last one itself, that has to be answered first.
	explained := sender.trips.latest
	if goesOn {
		explained += max(peer.trips.latest, time.Duration(p.promptAck-t.waits.since))
	}
	if goesOn && p.wasFull {
		explained = max(explained, min(2*max(p.gaps[0], p.gaps[1]), longestPacing))
	}

	// Without the window's scale, or without a record, the wait may have been for the receiver.
	limit := Network
	mayBeFull := goesOn && sender.window.full && !t.scaleKnown(e.by.Other()) || t.waits.unseen
	if mayBeFull && p.lossy == 0 && !t.congested(e, length) {
		limit = Unknown
	}
	if length <= explained+explained/2 {
		return length, limit
	}
	if sender.trips.count == 0 { // it may be as far away as its quickest answer says
		return min(explained+cmp.Or(sender.trips.bound, length), length), Unknown
	}
	return explained, limit
}

// spendQuiet shares out the rest of a wait. A connection that idles before it closes waits for nothing.
func (t *Tracker) spendQuiet(e ending) {
	client, server := t.hosts[Client].counts(), t.hosts[Server].counts()
	switch {
	case t.waits.unseen:
		t.spend(e.time, Unknown)
	case e.closes && t.waits.asked && !server.SentFIN:
		t.spend(e.time, QuietServer)
	case e.closes:
	case e.by == Server && (client.Data > 0 || server.Data == 0):
		t.spend(e.time, QuietServer)
	default:
		t.spend(e.time, QuietSender)
	}
}
