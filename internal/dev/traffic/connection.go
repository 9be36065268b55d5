package traffic

import (
	"math"
	"math/rand/v2"
	"net/netip"
)

// The two ends of a connection.
const (
	client = 0
	server = 1
)

const (
	// handshake and closing are how many packets open and close a connection.
	handshake = 3
	closing   = 3

	fullSegment = 1448
)

// end is one end of a connection.
type end struct {
	addr       netip.AddrPort
	switchPort uint16
	ttl        uint8
	label      uint32 // IPv6's flow label

	id, window uint16
	// next is its next sequence number, and acked how far it has acknowledged the other end.
	next, acked uint32
	// Its timestamps are clock plus the time in ms. stamp is the last that it sent.
	clock, stamp uint32
}

type connection struct {
	ends          [2]end
	udp           bool
	sent, packets int
}

var serverPorts = [...]uint16{443, 443, 443, 443, 80, 22, 5432, 8080}

// newConnection returns one of 65,536 clients' connection to one of 256 servers. One in five is IPv6, and one in eight UDP.
func newConnection(random *rand.Rand) connection {
	const shortest, longest = 12, 1 << 20
	c := connection{udp: random.IntN(8) == 0}
	c.packets = int(min(shortest*math.Pow(1-random.Float64(), -1.5), longest)) // Pareto's distribution
	ipv6 := random.IntN(5) == 0
	hosts := [2]uint16{client: uint16(random.Uint32()), server: uint16(random.IntN(256))}
	ports := [2]uint16{client: uint16(32768 + random.IntN(28000)), server: serverPorts[int(hosts[server])%len(serverPorts)]}
	for side, host := range hosts {
		addr := netip.AddrFrom4([4]byte{198, 18 + byte(side), byte(host >> 8), byte(host)})
		if ipv6 {
			addr = netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 0, byte(side), 14: byte(host >> 8), 15: byte(host)})
		}
		c.ends[side] = end{
			addr:       netip.AddrPortFrom(addr, ports[side]),
			switchPort: uint16(side*switchPorts/2) + host%(switchPorts/2),
			ttl:        64 - uint8(host%7),
			label:      random.Uint32N(1 << 20),
			id:         uint16(random.Uint32()),
			window:     uint16(500 + random.IntN(4000)),
			next:       random.Uint32(),
			clock:      random.Uint32(),
		}
	}
	c.ends[client].acked = c.ends[server].next
	c.ends[server].acked = c.ends[client].next
	return c
}

// plan returns who sends the next packet, and what.
func (c *connection) plan(random *rand.Rand) (from int, flags uint8, payload int) {
	left := c.packets - c.sent
	chance := random.IntN(100)
	switch {
	case c.udp && chance < 25:
		return client, 0, 30 + random.IntN(50)
	case c.udp:
		return server, 0, min(200+random.IntN(4000), 1350)
	case c.sent == 0:
		return client, flagSYN, 0
	case c.sent == 1:
		return server, flagSYN | flagACK, 0
	case c.sent < handshake, left == 1:
		return client, flagACK, 0
	case left <= closing:
		return closing - left, flagFIN | flagACK, 0
	case chance < 30:
		return client, flagACK, 0
	case chance < 35:
		return client, flagPSH | flagACK, 1 + random.IntN(600)
	case chance < 45:
		return server, flagPSH | flagACK, 1 + random.IntN(fullSegment)
	}
	return server, flagACK, fullSegment
}

// next makes the connection's next packet, at a time in ms.
func (c *connection) next(p *packet, random *rand.Rand, now uint32) {
	side, flags, payload := c.plan(random)
	c.sent++
	from, to := &c.ends[side], &c.ends[1-side]
	from.id++
	from.stamp = from.clock + now
	if random.IntN(8) == 0 {
		from.window += uint16(random.IntN(33) - 16)
	}

	// Half the time, the last segment is still on its way.
	unacked := to.next - from.acked
	if unacked > fullSegment && random.IntN(2) == 0 {
		unacked -= fullSegment
	}
	from.acked += unacked

	*p = packet{from: *from, to: *to, udp: c.udp, flags: flags, payload: payload, payloadSum: uint16(random.Uint32())}
	resent := payload == fullSegment && random.IntN(200) == 0
	switch {
	case resent:
		p.from.next -= 3 * fullSegment
	case flags&(flagSYN|flagFIN) != 0:
		from.next++
	default:
		from.next += uint32(payload)
	}
}

func floodPacket(p *packet, random *rand.Rand, victim end) {
	var addr [4]byte
	be.PutUint32(addr[:], random.Uint32())
	victim.addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 19, 0, 1}), 443)
	*p = packet{to: victim, flags: flagSYN}
	p.from = end{
		addr:       netip.AddrPortFrom(netip.AddrFrom4(addr), uint16(random.Uint32())),
		switchPort: uint16(random.IntN(switchPorts / 2)),
		ttl:        uint8(48 + random.IntN(16)),
		id:         uint16(random.Uint32()),
		window:     64240,
		next:       random.Uint32(),
		stamp:      random.Uint32(),
	}
}
