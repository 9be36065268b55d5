package fabric

import (
	"time"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
)

const (
	bthSize  = 12
	icrcSize = 4
	cnpSize  = 16
	pathMTU  = 1024

	// roceClass is DSCP 26 with ECT(0), and cnpClass is DSCP 48.
	roceClass      = 26<<2 | 2
	cnpClass       = 48 << 2
	congestionMark = 3

	// notReady is the RNR NAK that asks for a wait of notReadyWait.
	notReady     roce.Syndrome = 0x20 | 14
	notReadyWait               = 1280 * time.Microsecond

	// packetGap paces a requester to a little less than an uplink's rate.
	packetGap  = 100 * time.Microsecond
	ackTimeout = 67 * time.Millisecond
)

// qpEnd is what one end of an RC connection needs to send to the other.
type qpEnd struct {
	network *network
	flow    flow
	peerQP  uint32
}

// send sends a BTH, the header that follows it if there is one, and a payload.
func (e *qpEnd) send(class uint8, opcode roce.Opcode, psn roce.PSN, extension []byte, payload int) {
	const defaultPartition, ackRequest = 0xffff, 1 << 31
	word := uint32(psn)
	if endsMessage(opcode) {
		word |= ackRequest
	}
	headers := []byte{byte(opcode), 0}
	headers = be.AppendUint16(headers, defaultPartition)
	headers = be.AppendUint32(headers, e.peerQP)
	headers = be.AppendUint32(headers, word)
	headers = append(headers, extension...)
	e.network.send(packet{flow: e.flow, trafficClass: class, extra: headers, payload: payload + icrcSize})
}

func endsMessage(opcode roce.Opcode) bool {
	return opcode == roce.RC.Opcode(roce.SendLast) || opcode == roce.RC.Opcode(roce.WriteLast)
}

// queuePair describes an RC connection on which one host sends messages to another.
type queuePair struct {
	from, to     *host
	fromQP, toQP uint32
	// first is roce.SendFirst or roce.WriteFirst.
	first roce.Operation
	// storms makes it the victim of the NAK storm.
	storms bool
}

// requester sends one message at a time, and goes back to the PSN of a NAK.
type requester struct {
	qpEnd
	queuePair
	start roce.PSN // of the message
	size  int      // in packets
	pacer timer
}

// connect starts a queue pair's traffic.
func (n *network) connect(pair queuePair) {
	out := newFlow(ipproto.UDP, pair.from, pair.to, roce.UDPPort)
	back := newFlow(ipproto.UDP, pair.to, pair.from, roce.UDPPort)
	psn := roce.PSN(n.random.Uint32N(1 << 24))
	q := &requester{qpEnd: qpEnd{n, out, pair.toQP}, queuePair: pair, start: psn}
	r := &responder{qpEnd: qpEnd{n, back, pair.fromQP}, storms: pair.storms, expected: psn}
	n.receivers[out] = r.receive
	n.receivers[back] = q.receive
	q.awaitMessage()
}

// awaitMessage begins the next message after a pause.
func (q *requester) awaitMessage() {
	const messagesPerSecond = 10
	q.start = q.start.Add(q.size)
	q.size = 0
	pause := q.network.arrivals(messagesPerSecond)()
	if q.storms {
		pause = min(pause, 150*time.Millisecond) // so that it misses no storm
	}
	if q.storms && stormTime.includes(q.network.now) {
		pause /= 4
	}
	q.pacer.set(&q.network.events, pause, func() {
		q.size = 4 << q.network.random.IntN(3)
		q.sendFrom(0)
	})
}

// sendFrom sends the message's packets from one on. If no answer comes, it sends the whole message again.
func (q *requester) sendFrom(index int) {
	operation := q.first + 1 // the middle of a message, and then its last packet, follow its first
	var reth []byte
	switch index {
	case 0:
		operation = q.first
	case q.size - 1:
		operation = q.first + 2
	}
	if operation == roce.WriteFirst {
		reth = be.AppendUint32(make([]byte, 12), uint32(q.size*pathMTU))
	}
	class := uint8(roceClass)
	if q.storms && q.network.stormStrikes(stormMarks) {
		class |= congestionMark
	}
	q.send(class, roce.RC.Opcode(operation), q.start.Add(index), reth, pathMTU)

	if index == q.size-1 {
		q.resume(0, ackTimeout)
		return
	}
	q.resume(index+1, packetGap)
}

func (q *requester) resume(index int, wait time.Duration) {
	q.pacer.set(&q.network.events, wait, func() { q.sendFrom(index) })
}

func (q *requester) receive(p *packet) {
	bth := roce.BTH(p.extra)
	index := bth.PSN().Sub(q.start)
	if bth.Opcode().Transport() == roce.CNP || index < 0 || index >= q.size {
		return
	}
	switch roce.AETH(p.extra[bthSize:]).Syndrome() {
	case roce.NAKSequence:
		q.network.truth.sequenceNAKs++
		q.resume(index, packetGap)
	case notReady:
		q.network.truth.notReadyNAKs++
		q.resume(index, notReadyWait)
	default:
		q.awaitMessage()
	}
}
