package fabric

import (
	"math"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/roce"
)

// The servers' ports.
const (
	portSSH      = 22
	portDNS      = 53
	portHTTPS    = 443
	portRsync    = 873
	portPostgres = 5432
)

// startTraffic starts the healthy traffic. RoCE keeps to the path between leaf2 and leaf3, which loses nothing.
func (n *network) startTraffic() {
	n.repeat(n.arrivals(22), n.browse)
	n.repeat(n.arrivals(14), n.askDatabase)
	n.repeat(n.arrivals(35), n.resolve)

	// Downloads hardly pause, so that the lossy link always has a victim.
	n.transferAgain(n.webServers, portHTTPS, 200*time.Millisecond)
	n.transferAgain(n.stores, portRsync, 6*time.Second)
	n.transferAgain(n.databases, portSSH, 12*time.Second)

	n.connect(queuePair{from: n.trainers[0], fromQP: 0x11, to: n.stores[0], toQP: 0x2c, first: roce.WriteFirst})
	n.connect(queuePair{from: n.stores[0], fromQP: 0x2d, to: n.trainers[1], toQP: 0x87, first: roce.WriteFirst})
	n.connect(queuePair{from: n.stores[1], fromQP: 0x1a0, to: n.trainers[0], toQP: 0x12, first: roce.SendFirst})
}

// arrivals returns the waits between random events. Their rate swings about a mean, over seconds and over minutes.
func (n *network) arrivals(perSecond float64) func() time.Duration {
	phase := n.between(0, time.Hour)
	wave := func(period time.Duration) float64 {
		return math.Sin(2 * math.Pi * float64(n.now+phase) / float64(period))
	}
	return func() time.Duration {
		load := 1 + 0.15*wave(7*time.Second) + 0.3*wave(43*time.Second) + 0.25*wave(310*time.Second)
		return time.Duration(n.random.ExpFloat64() / (perSecond * load) * float64(time.Second))
	}
}

// pick returns one of some hosts. The earlier ones are the busier.
func (n *network) pick(hosts []*host) *host {
	share := math.Pow(n.random.Float64(), 1.4)
	return hosts[int(share*float64(len(hosts)))]
}

// pickPeer returns one of some hosts that has the same version of IP as another. There must be one.
func (n *network) pickPeer(hosts []*host, of *host) *host {
	for {
		peer := n.pick(hosts)
		if peer.addr.Is4() == of.addr.Is4() {
			return peer
		}
	}
}

// size returns a random size from low up to high, in which each order of magnitude is as likely.
func (n *network) size(low, high float64) int {
	return int(low * math.Pow(high/low, n.random.Float64()))
}

// browse makes an HTTPS connection: a TLS handshake, and a few requests.
func (n *network) browse() {
	client := n.pick(slices.Concat(n.users, n.remoteUsers))
	server := n.pickPeer(n.webServers, client)
	exchanges := []exchange{{request: 517, response: n.size(2800, 4200), work: n.between(300*time.Microsecond, time.Millisecond)}}
	for range 1 + n.random.IntN(3) {
		work := n.between(time.Millisecond, 25*time.Millisecond)
		exchanges = append(exchanges, exchange{request: n.size(200, 900), response: n.size(400, 30_000), work: work})
	}
	n.converse(newFlow(ipproto.TCP, client, server, portHTTPS), exchanges, nil)
}

// askDatabase makes a connection with a few short queries.
func (n *network) askDatabase() {
	server := n.pick(n.databases)
	client := n.pickPeer(n.webServers, server)
	var exchanges []exchange
	for range 2 + n.random.IntN(4) {
		work := n.between(200*time.Microsecond, 6*time.Millisecond)
		exchanges = append(exchanges, exchange{request: n.size(60, 400), response: n.size(80, 6000), work: work})
	}
	n.converse(newFlow(ipproto.TCP, client, server, portPostgres), exchanges, nil)
}

// resolve makes a DNS query, which is not tried again.
func (n *network) resolve() {
	client := n.pickPeer(slices.Concat(n.webServers, n.users), n.resolver)
	f := newFlow(ipproto.UDP, client, n.resolver, portDNS)
	question := n.size(30, 60)
	answer := packet{flow: f.reverse(), payload: question + n.size(16, 200)}
	n.receivers[f] = func(*packet) {
		n.after(n.between(50*time.Microsecond, 2*time.Millisecond), func() { n.send(answer) })
	}
	n.after(time.Second, func() { delete(n.receivers, f) })
	n.send(packet{flow: f, payload: question})
}

// transferAgain has remote users fetch large files, one after another. Each takes some seconds at its round trip.
func (n *network) transferAgain(servers []*host, port uint16, maxPause time.Duration) {
	n.after(n.between(0, maxPause), func() {
		server := n.pick(servers)
		client := n.pickPeer(n.remoteUsers, server)
		roundTrips := n.between(2*time.Second, 7*time.Second) / (2 * client.delay)
		file := exchange{request: n.size(200, 600), response: int(roundTrips) * maxWindow * mtu, work: 2 * time.Millisecond}
		next := func() { n.transferAgain(servers, port, maxPause) }
		n.converse(newFlow(ipproto.TCP, client, server, port), []exchange{file}, next)
	})
}
