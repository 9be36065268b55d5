package fabric

import "github.com/ringtap/ringtap/internal/softswitch"

// node is a soft switch in the simulation. It is that switch's softswitch.Ports.
type node struct {
	*softswitch.Switch
	network    *network
	name       string
	forwarding map[uint16]uint16
	cables     map[uint16]socket // the far end of each port that leads to a switch

	// wakesAt is the departure for which an event was last scheduled, on the switch's clock.
	wakesAt uint64
	frame   [frameStart]byte // scratch space
}

// socket is a port of a switch.
type socket struct {
	node *node
	port uint16
}

func newNode(network *network, name string) *node {
	n := &node{network: network, name: name, forwarding: map[uint16]uint16{}, cables: map[uint16]socket{}}
	n.Switch = softswitch.New(n)
	return n
}

// take gives the switch a packet that has just arrived.
func (s socket) take(p *packet) {
	n := s.node
	n.network.truth.switched++
	now := n.network.switchTime(n.network.now)
	n.Process([]softswitch.Packet{{Data: p.encode(&n.frame), Length: p.length(), Time: now, Port: s.port}})
	n.awaitDeparture()
}

// awaitDeparture sees to it that the switch's queues move on when their next packet is due.
func (n *node) awaitDeparture() {
	due, waits := n.NextDeparture()
	if !waits || due == n.wakesAt {
		return
	}
	n.wakesAt = due
	n.network.at(n.network.fromSwitchTime(due), func() {
		n.Advance(due)
		n.awaitDeparture()
	})
}

func (n *node) hasWaiting() bool {
	_, waits := n.NextDeparture()
	return waits
}

// rate returns a port's bits a second.
func (n *node) rate(port uint16) uint64 {
	if _, ok := n.cables[port]; ok {
		return uplinkRate
	}
	return hostRate
}

// Forward implements softswitch.Ports.
func (n *node) Forward(port uint16, p *softswitch.Packet) {
	n.network.truth.forwarded++
	n.network.carry(socket{n, port}, decode(p.Data, p.Length), n.network.fromSwitchTime(p.Time))
}

// Send implements softswitch.Ports.
func (n *node) Send(_ uint16, frames [][]byte) {
	if n.network.telemetryIsDown(n) {
		n.network.truth.lostRecords += uint64(len(frames))
		return
	}
	n.network.telemetry(frames)
}
