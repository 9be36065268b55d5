// Package traffic makes records that are as hard to store as those of a busy switch.
package traffic

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/ringtap/ringtap/store"
)

// Connections is how many connections are live at once. Each is two flows, and one that ends makes way for a new one.
const Connections = 2000

const (
	switchPorts = 32
	cellSize    = 80 // the bytes in a unit of queue depth
)

// Mix is what the packets are.
type Mix int

const (
	// Everyday is connections of very unequal size. The nth busiest has 1/n of the busiest's packets.
	Everyday Mix = iota
	// Flood is SYNs to one server, each from a random address and port, with a random sequence number and IP id.
	Flood
)

// Generator makes the records of one stream. Packets arrive at random, and wait in the queues of 32 ports.
// Every checksum is right: that of a packet with data is right for random data.
type Generator struct {
	mix    Mix
	random *rand.Rand
	// gap is the mean time between packets, and now the switch's clock, in ns.
	gap, now float64
	queues   [switchPorts]int // in cells

	connections [Connections]connection
	// shares adds up the connections' shares of the packets.
	shares [Connections]float64
}

// NewGenerator returns a generator of rate packets a second, from time 0. The same seed gives the same records.
func NewGenerator(mix Mix, rate float64, seed uint64) *Generator {
	g := &Generator{mix: mix, gap: 1e9 / rate, random: rand.New(rand.NewPCG(seed, 0x74726166666963))}
	var sum float64
	for i := range g.connections {
		sum += 1 / float64(i+1)
		g.shares[i] = sum
		g.connections[i] = newConnection(g.random)
		g.connections[i].sent = handshake // it began before the first record
	}
	return g
}

// Records fills records with the sealed records of the next packets, numbered from first.
func (g *Generator) Records(records []byte, first uint64, epoch uint32) {
	var p packet
	for r := range slices.Chunk(records, store.RecordSize) {
		g.now += g.random.ExpFloat64() * g.gap
		g.next(&p)
		f := p.fields()
		f.Seq = uint32(first)
		f.SwitchTime = uint64(g.now)
		f.QueueDepth, f.Latency = g.enqueue(f.OutPort, f.FrameLen)
		record := (*store.Record)(r)
		record.Set(&f)
		record.Seal(epoch)
		first++
	}
}

func (g *Generator) next(p *packet) {
	if g.mix == Flood {
		floodPacket(p, g.random, g.connections[0].ends[server])
		return
	}
	c := &g.connections[sort.SearchFloat64s(g.shares[:], g.random.Float64()*g.shares[Connections-1])]
	c.next(p, g.random, uint32(g.now/1e6))
	if c.sent == c.packets {
		*c = newConnection(g.random)
	}
}

// enqueue drains a port's queue at random, and returns the depth that a frame finds there and its latency.
func (g *Generator) enqueue(port uint16, frameLen int) (depth, latency uint32) {
	const (
		meanDrain = 14  // cells, a little more than the mean frame
		cellTime  = 6.4 // ns at 100 Gb/s
		pipeline  = 400 // ns
		jitter    = 64  // ns
	)
	queue := &g.queues[port%switchPorts]
	*queue = max(*queue-int(g.random.ExpFloat64()*meanDrain), 0)
	depth = uint32(*queue)
	*queue += 1 + frameLen/cellSize
	return depth, pipeline + uint32(math.Round(float64(depth)*cellTime)) + g.random.Uint32N(jitter)
}

var be = binary.BigEndian
