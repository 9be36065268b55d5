package fabric

import "time"

// TCP's flags.
const (
	fin = 0x01
	syn = 0x02
	rst = 0x04
	psh = 0x08
	ack = 0x10
)

const (
	synWindow     = 64240
	windowScale   = 7
	receiveWindow = 256 << 10
	// optionsSize is the bytes of options in any segment but a SYN.
	optionsSize = 12
	delayedACK  = 40 * time.Millisecond
)

// endpoint is one end of a TCP connection. This file has what it does with a segment that arrives, and tcp_sender.go
// what it sends. Its sequence numbers count from the SYN's, which is 0; only packets have the real ones.
type endpoint struct {
	sender
	network *network
	flow    flow // of the packets that it sends
	// program is called after each segment that arrives.
	program func()

	firstSeq, peerFirstSeq uint32
	clockOffset, echo      uint32 // for the timestamp option

	expected   uint32             // the next sequence number
	early      map[uint32]segment // those that came after a hole
	received   int                // bytes of data, in order
	peerClosed bool
	acksOwed   int
	ackTimer   timer
}

// segment is some sequence numbers of a connection.
type segment struct {
	seq     uint32
	payload int
	flags   uint8
}

// end returns the sequence number that follows the segment.
func (s segment) end() uint32 {
	end := s.seq + uint32(s.payload)
	if s.flags&(syn|fin) != 0 {
		end++
	}
	return end
}

// newEndpoint returns an endpoint that sends on a flow, and gets the packets of its reverse.
func (n *network) newEndpoint(f flow) *endpoint {
	e := &endpoint{network: n, flow: f, firstSeq: n.random.Uint32(), clockOffset: n.random.Uint32(), early: map[uint32]segment{}}
	e.congestionWindow = initialWindow
	e.threshold = maxWindow
	n.receivers[f.reverse()] = e.receive
	return e
}

func (e *endpoint) receive(p *packet) {
	if p.flags == syn && e.isOpening() {
		// The SYN-ACK was lost, and its own timer runs out at about this instant. To answer too would send it twice
		// within microseconds, which over IPv6 nobody can tell from a mirror's second copy.
		return
	}
	if p.flags&syn != 0 {
		e.peerFirstSeq = p.seq
	}
	s := segment{seq: p.seq - e.peerFirstSeq, payload: p.payload, flags: p.flags}
	if s.seq <= e.expected && e.acksOwed == 0 {
		e.echo = be.Uint32(p.extra[len(p.extra)-8:])
	}
	isEmpty := s.end() == s.seq
	if p.flags&ack != 0 {
		e.takeACK(p.ack-e.firstSeq, isEmpty)
	}
	isUrgent := false
	if !isEmpty {
		isUrgent = e.takeSegment(s)
	}
	if e.next == 0 {
		e.open()
	}
	e.program()
	e.sendNew()

	switch {
	case e.acksOwed == 0:
	case isUrgent || e.acksOwed >= 2:
		e.sendACK()
	case !isEmpty:
		e.ackTimer.set(&e.network.events, delayedACK, e.sendACK)
	}
}

// takeSegment puts a segment in its place, and reports whether its ACK must not be delayed.
func (e *endpoint) takeSegment(s segment) (isUrgent bool) {
	e.acksOwed++
	isUrgent = s.seq != e.expected || len(e.early) > 0 || s.flags&(syn|fin|psh) != 0
	if s.seq >= e.expected {
		e.early[s.seq] = s
	}
	for {
		next, ok := e.early[e.expected]
		if !ok {
			return isUrgent
		}
		delete(e.early, e.expected)
		e.expected = next.end()
		e.received += next.payload
		e.peerClosed = next.flags&fin != 0
	}
}

func (e *endpoint) sendACK() { e.transmit(segment{seq: e.next}) }

// transmit sends a segment, which acknowledges all that has arrived.
func (e *endpoint) transmit(s segment) {
	p := packet{flow: e.flow, seq: e.firstSeq + s.seq, flags: s.flags, window: receiveWindow >> windowScale, payload: s.payload}
	if e.expected > 0 {
		p.flags |= ack
		p.ack = e.peerFirstSeq + e.expected
	}
	if s.flags&syn != 0 {
		p.window = synWindow
	}
	p.extra = e.options(s.flags)
	e.acksOwed = 0
	e.ackTimer.stop()
	e.network.send(p)
}

// options returns a segment's options. The timestamps come last.
func (e *endpoint) options(flags uint8) []byte {
	const nop, maxSegment, scale, timestamps = 1, 2, 3, 8
	b := make([]byte, 0, 20)
	if flags&syn != 0 {
		b = append(b, maxSegment, 4)
		b = be.AppendUint16(b, uint16(e.maxPayload()+optionsSize))
		b = append(b, nop, scale, 3, windowScale)
	}
	b = append(b, nop, nop, timestamps, 10)
	b = be.AppendUint32(b, e.clockOffset+uint32(e.network.now.Milliseconds()))
	return be.AppendUint32(b, e.echo)
}

func (e *endpoint) maxPayload() int { return mtu - e.flow.ipSize() - tcpSize - optionsSize }
