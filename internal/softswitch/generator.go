package softswitch

import (
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

const (
	// generatorFlows is how many flows are open at once. One that ends makes way for a new one.
	generatorFlows = 256

	headerRoom = 96 // for Ethernet, IPv6, and TCP with timestamps
	tcpOptions = 12
	segment    = 1400

	flagFIN, flagSYN, flagPSH, flagACK = 0x01, 0x02, 0x08, 0x10
)

// Generator is an endless Source of made-up traffic between clients on port 1
// and servers on port 2, with addresses from the ranges kept for documentation.
// It has whole TCP connections, most short and a few long, with a retransmission
// now and then, and DNS over UDP. One flow in five is IPv6. Packets hold their
// headers alone, and no TCP or UDP checksum.
type Generator struct {
	random rand.PCG
	flows  [generatorFlows]flow
	data   [BatchSize][headerRoom]byte
}

const client, server = 0, 1

type flow struct {
	head     [2][headerRoom]byte // by sender
	checksum uint32              // the sum of the IPv4 header's words but for length and id
	next     [2]uint32           // each side's next sequence number
	step     int                 // packets so far
	last     int                 // the step of the last packet
	ipSize   int
	udp      bool
}

// NewGenerator returns a generator. The same seed gives the same packets.
func NewGenerator(seed uint64) *Generator {
	g := new(Generator)
	g.random.Seed(seed, 0x72696e67746170)
	for i := range g.flows {
		g.open(&g.flows[i])
	}
	return g
}

func (g *Generator) open(f *flow) {
	r, numbers := g.random.Uint64(), g.random.Uint64()
	// Each doubling of a connection's length is half as likely.
	*f = flow{next: [2]uint32{uint32(numbers), uint32(numbers >> 32)}, last: 6 + 12<<min(bits.TrailingZeros16(uint16(r>>48)), 12), ipSize: ipv4Size}
	proto, ports := byte(ipproto.TCP), [2]uint16{32768 + uint16(r)%28000, [...]uint16{443, 443, 443, 443, 80, 22, 5432, 8080}[r>>16&7]}
	if f.udp = r>>19&7 == 0; f.udp {
		proto, ports[server], f.last = ipproto.UDP, 53, 1
	}
	if uint8(r>>22) < 256/5 {
		f.ipSize = ipv6Size
	}
	hosts := [2]byte{1 + byte(r>>30)%254, 1 + byte(r>>38)%16}
	for from := range f.head {
		to := 1 - from
		b := append(f.head[from][:0], 2, 0, 0, 0, 1, byte(to), 2, 0, 0, 0, 1, byte(from))
		if f.ipSize == ipv6Size {
			b = append(be.AppendUint16(b, etherTypeIPv6), 0x60, 0, 0, 0, 0, 0, proto, 64)
			for _, side := range [...]int{from, to} {
				b = be.AppendUint64(be.AppendUint64(b, 0x20010db8_00010000+uint64(side)<<16), uint64(hosts[side]))
			}
		} else {
			b = append(be.AppendUint16(b, etherTypeIPv4), 0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, proto, 0, 0)
			for _, side := range [...]int{from, to} {
				b = be.AppendUint32(b, [...]uint32{203<<24 | 113<<8, 198<<24 | 51<<16 | 100<<8}[side]|uint32(hosts[side]))
			}
			f.checksum = 0
			for i := ethernetSize; i < len(b); i += 2 {
				f.checksum += uint32(be.Uint16(b[i:]))
			}
		}
		b = be.AppendUint16(be.AppendUint16(b, ports[from]), ports[to])
		if !f.udp {
			copy(b[len(b):cap(b)][8:], []byte{(tcpSize + tcpOptions) << 2, 0, 0xfa, 0xf0, 0, 0, 0, 0, 1, 1, 8, 10})
		}
	}
}

// Next implements Source.
func (g *Generator) Next(batch []Packet) (int, error) {
	var r uint64
	for i := range batch {
		if i%2 == 0 {
			r = g.random.Uint64()
		} else {
			r >>= 32
		}
		f := &g.flows[r%generatorFlows]
		f.emit(&batch[i], &g.data[i], uint32(r)>>8)
		if f.step++; f.step > f.last {
			g.open(f)
		}
	}
	return len(batch), nil
}

// plan returns who sends the flow's next packet, and what. r holds 24 random bits.
func (f *flow) plan(r uint32) (from int, flags byte, payload uint32, again bool) {
	switch step := f.step; {
	case f.udp:
		return step, 0, 30 + r%64<<step, false
	case step > 4 && step < f.last-2:
		// The server sends, and the client acknowledges every other segment.
		if step%3 == 0 {
			return client, flagACK, 0, false
		}
		return server, flagACK, segment, r>>16 == 0
	case step < 2:
		return step, flagSYN | flagACK*byte(step), 0, false
	case step == 3:
		return client, flagPSH | flagACK, 100 + r%400, false
	case step == 4:
		return server, flagACK, segment, false
	case step == 2, step == f.last:
		return client, flagACK, 0, false
	}
	return f.step - (f.last - 2), flagFIN | flagACK, 0, false
}

func (f *flow) emit(p *Packet, b *[headerRoom]byte, r uint32) {
	from, flags, payload, again := f.plan(r)
	from &= 1
	*b = f.head[from]
	transport, size := b[ethernetSize+f.ipSize:], uint32(udpSize)
	if f.udp {
		be.PutUint16(transport[4:], uint16(size+payload))
	} else {
		size = tcpSize + tcpOptions
		seq := f.next[from]
		if again {
			seq -= payload
		} else if f.next[from] += payload; flags&(flagSYN|flagFIN) != 0 {
			f.next[from]++
		}
		be.PutUint32(transport[4:], seq)
		if transport[13] = flags; flags&flagACK != 0 {
			be.PutUint32(transport[8:], f.next[1-from])
		}
		be.PutUint32(transport[24:], uint32(f.step+1))
	}
	if f.ipSize == ipv6Size {
		be.PutUint16(b[ethernetSize+4:], uint16(size+payload))
	} else {
		length, id := ipv4Size+size+payload, uint32(uint16(f.step))
		be.PutUint32(b[ethernetSize+2:], length<<16|id)
		sum := f.checksum + length + id
		sum = sum&0xffff + sum>>16
		be.PutUint16(b[ethernetSize+10:], ^uint16(sum+sum>>16))
	}
	head := ethernetSize + f.ipSize + int(size)
	p.Data, p.Length, p.Port = b[:head], head+int(payload), uint16(1+from)
}

// Records fills records with the sealed records of the next packets, numbered from first and step ns apart.
func (g *Generator) Records(records []byte, first, step uint64, epoch uint32) {
	var p [1]Packet
	var h headers
	for r := range slices.Chunk(records, store.RecordSize) {
		_, _ = g.Next(p[:]) // never fails
		p[0].Time = first * step
		h.parse(p[0].Data, p[0].Length)
		describe((*store.Record)(r), uint32(first), epoch, &p[0], &h, portRule{out: 3 - p[0].Port})
		(*store.Record)(r).Seal(epoch)
		first++
	}
}
