package fabric

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

// network is the simulation: the hosts, and the cables that join them and the switches. One goroutine runs it.
type network struct {
	events
	clock
	roles
	random *rand.Rand

	nodes []*node
	hosts map[netip.Addr]*host
	// receivers has what a host does with each flow's packets. It ignores those of other flows.
	receivers map[flow]func(*packet)
	// telemetry takes frames to the collector.
	telemetry func(frames [][]byte)
	onCables  int // packets between two switches

	truth truth
}

// truth counts what really happened, to hold the answers against.
type truth struct {
	sent          uint64 // packets that hosts sent
	switched      uint64 // packets that came to a switch, once for each switch
	forwarded     uint64 // those of them that left it
	diedOnLink    uint64
	lostRecords   uint64
	refusals      uint64
	sequenceNAKs  uint64
	notReadyNAKs  uint64
	retransmitted uint64 // TCP segments
}

func newNetwork(seed uint64, telemetry func([][]byte)) (*network, error) {
	n := &network{
		clock:     newClock(),
		random:    rand.New(rand.NewPCG(seed, 0)),
		hosts:     map[netip.Addr]*host{},
		receivers: map[flow]func(*packet){},
		telemetry: telemetry,
	}
	n.addHosts()
	return n, n.addSwitches()
}

// send has a packet's source send it, after all that it was given before.
func (n *network) send(p packet) {
	const initialTTL = 64
	from := n.hosts[p.src.Addr()]
	from.lastID++
	p.id = from.lastID
	p.ttl = initialTTL
	n.truth.sent++

	ready := n.now + n.between(10*time.Microsecond, 30*time.Microsecond)
	from.idleAt = max(from.idleAt, ready) + serialization(p.length(), hostRate)
	entrance := n.entrance(from, n.hosts[p.dst.Addr()])
	n.at(from.idleAt+from.delay, func() { entrance.take(&p) })
}

// carry takes a packet that starts to leave a switch's port to the next switch, or to its destination.
func (n *network) carry(from socket, p *packet, leaves time.Duration) {
	p.ttl--
	left := leaves + serialization(p.length(), from.node.rate(from.port))
	next, isCabled := from.node.cables[from.port]
	if !isCabled {
		n.at(left+n.hosts[p.dst.Addr()].delay, func() { n.deliver(p) })
		return
	}
	if n.linkLoses(from) {
		n.truth.diedOnLink++
		return
	}
	n.onCables++
	n.at(left+cableDelay, func() {
		n.onCables--
		next.take(p)
	})
}

func (n *network) deliver(p *packet) {
	if receive, ok := n.receivers[p.flow]; ok {
		receive(p)
	}
}

// isBusy reports whether any packet is in a switch, or between two.
func (n *network) isBusy() bool {
	return n.onCables > 0 || slices.ContainsFunc(n.nodes, (*node).hasWaiting)
}

// between returns a random time from low up to high.
func (n *network) between(low, high time.Duration) time.Duration {
	return low + time.Duration(n.random.Int64N(int64(high-low)))
}

// chance returns true with some probability.
func (n *network) chance(probability float64) bool { return n.random.Float64() < probability }
