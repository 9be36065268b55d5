package fabric

import "time"

// Windows are in segments.
const (
	initialWindow = 10
	minWindow     = 4
	// maxWindow stands for a small send buffer. It keeps healthy connections from filling a queue.
	maxWindow = 14

	synTimeout  = time.Second
	dataTimeout = 250 * time.Millisecond
	maxBackOff  = 4
)

// sender is the half of an endpoint that sends, and repairs losses as NewReno does.
type sender struct {
	unsent  int  // bytes that the program has written
	closing bool // the program will write no more
	finSent bool

	next     uint32 // the first sequence number that has not been sent
	inFlight []segment

	congestionWindow, threshold float64
	duplicateACKs               int
	// repairUntil is what had been sent when the last loss was found. An ACK below it shows one more hole.
	repairUntil uint32
	backOff     int // how often the timeout has doubled
	retryTimer  timer
}

// isDone reports whether both ends have closed, and this one's FIN has been acknowledged.
func (e *endpoint) isDone() bool { return e.peerClosed && e.finSent && len(e.inFlight) == 0 }

// open sends the SYN.
func (e *endpoint) open() { e.launch(0, syn) }

func (e *endpoint) write(bytes int) {
	e.unsent += bytes
	e.sendNew()
}

func (e *endpoint) close() {
	e.closing = true
	e.sendNew()
}

func (e *endpoint) isOpening() bool { return len(e.inFlight) > 0 && e.inFlight[0].flags&syn != 0 }

// sendNew sends as much as the congestion window allows, and then the FIN if that is due.
func (e *endpoint) sendNew() {
	if e.isOpening() {
		return
	}
	for e.unsent > 0 && len(e.inFlight) < int(e.congestionWindow)+e.duplicateACKs {
		payload := min(e.unsent, e.maxPayload())
		e.unsent -= payload
		var flags uint8
		if e.unsent == 0 {
			flags = psh
		}
		e.launch(payload, flags)
	}
	if e.closing && e.unsent == 0 && !e.finSent {
		e.finSent = true
		e.launch(0, fin)
	}
}

// launch sends a segment for the first time.
func (e *endpoint) launch(payload int, flags uint8) {
	s := segment{seq: e.next, payload: payload, flags: flags}
	e.next = s.end()
	e.inFlight = append(e.inFlight, s)
	if len(e.inFlight) == 1 {
		e.restartTimer()
	}
	e.transmit(s)
}

// takeACK takes an acknowledgement number. Only that of an empty segment can be a duplicate.
func (e *endpoint) takeACK(number uint32, isEmpty bool) {
	acked := 0
	for acked < len(e.inFlight) && e.inFlight[acked].end() <= number {
		acked++
	}
	if acked == 0 {
		if isEmpty && len(e.inFlight) > 0 {
			e.takeDuplicateACK(number)
		}
		return
	}

	e.inFlight = e.inFlight[acked:]
	e.duplicateACKs = 0
	e.backOff = 0
	e.restartTimer()
	if number < e.repairUntil {
		e.retransmit()
		return
	}
	growth := float64(min(acked, 2))
	if e.congestionWindow >= e.threshold {
		growth /= e.congestionWindow
	}
	e.congestionWindow = min(e.congestionWindow+growth, maxWindow)
}

func (e *endpoint) takeDuplicateACK(number uint32) {
	e.duplicateACKs++
	if e.duplicateACKs == 3 && number >= e.repairUntil {
		e.repair()
	}
}

// repair shrinks the congestion window, and sends the oldest segment again.
func (e *endpoint) repair() {
	e.threshold = max(0.7*e.congestionWindow, minWindow)
	e.congestionWindow = e.threshold
	e.repairUntil = e.next
	e.retransmit()
}

func (e *endpoint) retransmit() {
	e.network.truth.retransmitted++
	e.transmit(e.inFlight[0])
}

func (e *endpoint) restartTimer() {
	if len(e.inFlight) == 0 {
		e.retryTimer.stop()
		return
	}
	timeout := dataTimeout
	if e.isOpening() {
		timeout = synTimeout
	}
	e.retryTimer.set(&e.network.events, timeout<<e.backOff, e.timeOut)
}

// timeOut never gives up, since every loss in the fabric passes.
func (e *endpoint) timeOut() {
	e.repair()
	e.congestionWindow = 2
	e.duplicateACKs = 0
	e.backOff = min(e.backOff+1, maxBackOff)
	e.restartTimer()
}
