package fabric

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/ringtap/ringtap/internal/softswitch"
)

// A soft switch forwards by ingress port alone. So each pair of leaves has a path of its own through the spine:
//
//	hosts ── 2 [leaf1] 52 ── 12 [spine1] 21 ── 51 [leaf2] 1 ── hosts
//
// On a leaf, port N serves the rack's traffic with leaf N, and port 50+N is the uplink for it. On the spine,
// port MN leads to leaf M, for its traffic with leaf N.
const (
	leafCount = 3
	spineName = "spine1"
	uplinks   = 50

	// The rates are in bits a second. They are low, so that a few thousand packets a second make a real load.
	hostRate   = 1_000_000_000
	uplinkRate = 100_000_000
	queueDepth = 64

	cableDelay = 2 * time.Microsecond
	rackDelay  = 5 * time.Microsecond
)

// host is a machine in a leaf's rack, or somewhere behind it.
type host struct {
	addr netip.Addr
	leaf uint16
	// delay is the time from the host to its leaf, one way.
	delay time.Duration

	idleAt   time.Duration // when its NIC has sent all that it was given
	lastID   uint16
	lastPort uint16
}

// freePort returns the host's next ephemeral port.
func (h *host) freePort() uint16 {
	const first, count = 32768, 28000
	h.lastPort = (h.lastPort + 2) % count
	return first + h.lastPort
}

// roles is the hosts by what they do.
type roles struct {
	users, remoteUsers   []*host // behind leaf1
	webServers, trainers []*host // on leaf2
	databases, stores    []*host // on leaf3
	resolver             *host   // on leaf3
}

func (n *network) addHosts() {
	n.users = n.addGroup(1, 150*time.Microsecond, "10.1.0.11", "10.1.0.12", "10.1.0.13", "10.1.0.14", "2001:db8:1::15", "2001:db8:1::16")
	n.remoteUsers = n.addGroup(1, 10*time.Millisecond, "198.51.100.7", "198.51.100.23", "2001:db8:f::9", "203.0.113.40")
	n.webServers = n.addGroup(2, rackDelay, "10.2.0.10", "10.2.0.11", "10.2.0.12", "2001:db8:2::10")
	n.trainers = n.addGroup(2, rackDelay, "10.2.1.31", StormSender.String())
	n.databases = n.addGroup(3, rackDelay, "10.3.0.20", RefusingServer.String())
	n.stores = n.addGroup(3, rackDelay, "10.3.1.41", StormReceiver.String())
	n.resolver = n.addGroup(3, rackDelay, "10.3.0.53")[0]
	n.addGroup(3, rackDelay, BurstHost.String())
}

// addGroup adds hosts to a leaf. Each is further from it than the one before, so that round trips differ.
func (n *network) addGroup(leaf uint16, nearest time.Duration, addresses ...string) (group []*host) {
	for i, address := range addresses {
		h := &host{addr: netip.MustParseAddr(address), leaf: leaf, delay: nearest * time.Duration(1+i)}
		h.lastID = uint16(n.random.Uint32())
		h.lastPort = uint16(n.random.Uint32())
		n.hosts[h.addr] = h
		group = append(group, h)
	}
	return group
}

// addSwitches adds the leaves in order and then the spine, and cables them.
func (n *network) addSwitches() error {
	spine := newNode(n, spineName)
	for number := uint16(1); number <= leafCount; number++ {
		leaf := newNode(n, fmt.Sprint("leaf", number))
		n.nodes = append(n.nodes, leaf)
		for other := uint16(1); other <= leafCount; other++ {
			if other == number {
				continue
			}
			uplink := uplinks + other
			downlink := 10*number + other
			leaf.forwarding[other] = uplink
			leaf.forwarding[uplink] = other
			spine.forwarding[downlink] = 10*other + number
			leaf.cables[uplink] = socket{spine, downlink}
			spine.cables[downlink] = socket{leaf, uplink}
		}
	}
	n.nodes = append(n.nodes, spine)

	for _, node := range n.nodes {
		for port := range node.forwarding {
			if err := node.AddQueue(port, softswitch.Queue{Rate: node.rate(port), Depth: queueDepth}); err != nil {
				return err
			}
		}
	}
	return nil
}

// entrance returns where a packet from one host to another enters the fabric. They must be on different leaves.
func (n *network) entrance(from, to *host) socket { return socket{n.nodes[from.leaf-1], to.leaf} }

// serialization returns how long a frame takes to leave a port.
func serialization(length int, rate uint64) time.Duration {
	return time.Duration(uint64(length) * 8 * uint64(time.Second) / rate)
}
