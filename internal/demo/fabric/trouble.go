package fabric

import (
	"net/netip"
	"time"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
)

// Trouble is something that goes wrong in the fabric. Hint is the console's view that shows it.
type Trouble struct{ Name, Hint string }

// Troubles lists what is planted. Each happens in the first 6 seconds, and again in each Period.
var Troubles = []Trouble{
	{"a microburst", "Bursts"},
	{"a lossy link", "Drops"},
	{"a server that refuses connections", "Connections"},
	{"a RoCE NAK storm", "RDMA"},
	{"lost telemetry", "Overview"},
}

// Period is the time after which the troubles recur.
const Period = 24 * time.Second

// The culprits among the switches, ports and queue pairs.
const (
	// BurstSwitch and BurstPort are the egress port whose queue the microburst fills.
	BurstSwitch = "leaf3"
	BurstPort   = uplinks + 1

	// The lossy link loses packets that leave LossyFrom by LossyPort for LossyTo.
	LossyFrom = "leaf2"
	LossyPort = uplinks + 1
	LossyTo   = spineName

	// RefusedPort is the port of RefusingServer on which nothing listens.
	RefusedPort = 6379

	// StormQP is the queue pair at StormSender, to which the NAKs go. StormReceiverQP is its peer at StormReceiver.
	StormQP         = 0x88
	StormReceiverQP = 0x1a3

	// TelemetrySwitch loses records on their way to the collector.
	TelemetrySwitch = "leaf3"
)

// The culprits among the hosts.
var (
	BurstHost      = netip.MustParseAddr("10.3.0.66")
	RefusingServer = netip.MustParseAddr("10.3.0.21")
	StormSender    = netip.MustParseAddr("10.2.1.32")
	StormReceiver  = netip.MustParseAddr("10.3.1.42")
)

// episode is a span of each Period.
type episode struct{ start, length time.Duration }

func (e episode) includes(now time.Duration) bool {
	since := now%Period - e.start
	return since >= 0 && since < e.length
}

var (
	// The burst starts on a whole millisecond, so that one interval of `bursts` holds the filling of the queue.
	burstTime = episode{1200 * time.Millisecond, 3 * time.Millisecond}
	lossyTime = episode{1600 * time.Millisecond, 2 * time.Second}
	stormTime = episode{2500 * time.Millisecond, 2 * time.Second}
	// The controller takes a link for dead if the ring stands still for three of its passes, which span 500 ms.
	telemetryTime = episode{5200 * time.Millisecond, 300 * time.Millisecond}
)

// The share of packets that each trouble strikes, while it lasts.
const (
	linkLoss      = 0.04
	stormDiscards = 0.2
	stormNotReady = 0.25 // of the first packets of messages
	stormMarks    = 0.08
)

// plantTroubles starts the traffic that the troubles need. The functions below it decide the fate of single packets.
func (n *network) plantTroubles() {
	n.at(burstTime.start, n.burst)

	retry := func() time.Duration { return n.between(200*time.Millisecond, 800*time.Millisecond) }
	n.repeat(retry, func() {
		server := n.hosts[RefusingServer]
		n.refuse(newFlow(ipproto.TCP, n.pickPeer(n.webServers, server), server, RefusedPort))
	})

	from := n.hosts[StormSender]
	to := n.hosts[StormReceiver]
	n.connect(queuePair{from: from, fromQP: StormQP, to: to, toQP: StormReceiverQP, first: roce.SendFirst, storms: true})
}

// burst has a host flush its logs at its NIC's rate, which is ten times the uplink's.
func (n *network) burst() {
	const portSyslog = 514
	f := newFlow(ipproto.UDP, n.hosts[BurstHost], n.users[0], portSyslog)
	p := packet{flow: f, payload: mtu - ipv4Size - udpSize}
	for range burstTime.length / serialization(p.length(), hostRate) {
		n.send(p)
	}
	n.after(Period, n.burst)
}

// linkLoses reports whether a packet that leaves a port now dies on the cable.
func (n *network) linkLoses(from socket) bool {
	isLossy := from.node.name == LossyFrom && from.port == LossyPort
	return isLossy && lossyTime.includes(n.now) && n.chance(linkLoss)
}

// stormStrikes reports, with some probability during a storm, that a packet is struck.
func (n *network) stormStrikes(probability float64) bool {
	return stormTime.includes(n.now) && n.chance(probability)
}

func (n *network) telemetryIsDown(of *node) bool {
	return of.name == TelemetrySwitch && telemetryTime.includes(n.now)
}
