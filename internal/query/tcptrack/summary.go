package tcptrack

import "time"

// Outcome is how a connection ended. Its value is its name in an answer.
type Outcome string

// The outcomes. A tracker sees no ICMP, so it gives Unanswered for Unreachable.
const (
	Open        Outcome = "open"
	Closed      Outcome = "closed"
	Reset       Outcome = "reset"
	Refused     Outcome = "refused"
	Unreachable Outcome = "unreachable"
	Unanswered  Outcome = "unanswered"
)

// Outcomes has them all.
var Outcomes = []Outcome{Open, Closed, Reset, Refused, Unreachable, Unanswered}

// OutcomeOf returns the outcome that two sides' counts show. A side that has no segments may have taken another path.
func OutcomeOf(client, server *Counts) Outcome {
	finished := func(c *Counts) bool { return c.SentFIN || c.Segments == 0 }
	switch {
	case server.Rejects && !client.SentACK:
		return Refused
	case finished(client) && finished(server):
		return Closed
	case client.SentRST || server.SentRST:
		return Reset
	case server.Segments == 0 && !client.SentACK:
		return Unanswered
	}
	return Open
}

// Timing is a connection's times. One that is not known is -1.
type Timing struct {
	// RTT is the sum of Legs, which are the median round trips from the switch to each side and back. Without both, it is Handshake.
	RTT, MinRTT, MaxRTT time.Duration
	Legs                [2]time.Duration
	// Handshake is from the client's last SYN to its first ACK.
	Handshake time.Duration
	// Limit is the longest of Waits, and Unknown for a connection that carried no data.
	Limit Limit
	Waits Times
}

// Counts returns what a side has sent so far.
func (t *Tracker) Counts(side Side) Counts {
	c := t.hosts[side].counts()
	finUnseen := c.Segments == 0 && t.hosts[side.Other()].SentFIN
	if finUnseen && c.Data > 0 {
		c.Data-- // the last number that was acknowledged went to its FIN
	}
	return c
}

// LastSYN returns the time of the client's last SYN.
func (t *Tracker) LastSYN() int64 { return t.lastSYN }

// Finish ends the last wait, and returns the times.
func (t *Tracker) Finish() Timing {
	t.endWait(ending{by: t.waits.last.Other(), time: t.lastTime, closes: true})
	client, server := &t.hosts[Client].trips, &t.hosts[Server].trips
	timing := Timing{Legs: [2]time.Duration{client.median(), server.median()}, Handshake: -1, Waits: t.waits.times}
	if t.hasHandshake {
		timing.Handshake = t.handshake
	}
	timing.RTT = timing.Handshake
	timing.MinRTT = timing.Handshake
	timing.MaxRTT = timing.Handshake
	if client.count > 0 && server.count > 0 {
		timing.RTT = timing.Legs[Client] + timing.Legs[Server]
		timing.MinRTT = client.lowest + server.lowest
		timing.MaxRTT = max(t.maxRTT, timing.RTT)
	}
	if t.Counts(Client).Data+t.Counts(Server).Data > 0 {
		timing.Limit = timing.Waits.Longest()
	}
	return timing
}
