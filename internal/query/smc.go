package query

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/ringtap/ringtap/store"
)

// The rules of docs/rdma.md. A connection must be worth the milliseconds that SMC's handshake takes.
const (
	SuitedLifetime = 10 * time.Second
	SuitedBytes    = 1 << 20

	// maxServers bounds the memory. Further ones count in the totals alone.
	maxServers = 100_000
)

// SegmentSizes are the upper ends of the histogram's bins. One more holds the rest.
var SegmentSizes = [...]int{64, 256, 1024, 1460, 8960}

// SMCCounts is what some TCP connections add up to. Bytes are those of frames.
type SMCCounts struct {
	Connections uint64 `json:"connections"`
	// Offered had the SMC option in the SYN, and Agreed in the SYN-ACK too.
	Offered       uint64 `json:"offered"`
	Agreed        uint64 `json:"agreed"`
	SameSubnet    uint64 `json:"same_subnet"`
	SameVLAN      uint64 `json:"same_vlan"`
	Bytes         uint64 `json:"tcp_bytes"`
	EligibleBytes uint64 `json:"eligible_bytes"`
	SuitedBytes   uint64 `json:"well_suited_bytes"`
	// Lifetimes run from a connection's first record to its last.
	TotalLifetime   float64 `json:"total_lifetime_seconds"`
	LongestLifetime float64 `json:"longest_lifetime_seconds"`
	// Segments counts those with data, by SegmentSizes.
	Segments [len(SegmentSizes) + 1]uint64 `json:"segments"`
}

func (c *SMCCounts) add(o *SMCCounts) {
	c.Connections, c.Offered, c.Agreed, c.SameSubnet, c.SameVLAN = c.Connections+o.Connections, c.Offered+o.Offered, c.Agreed+o.Agreed, c.SameSubnet+o.SameSubnet, c.SameVLAN+o.SameVLAN
	c.Bytes, c.EligibleBytes, c.SuitedBytes = c.Bytes+o.Bytes, c.EligibleBytes+o.EligibleBytes, c.SuitedBytes+o.SuitedBytes
	c.TotalLifetime, c.LongestLifetime = c.TotalLifetime+o.TotalLifetime, max(c.LongestLifetime, o.LongestLifetime)
	for i, n := range o.Segments {
		c.Segments[i] += n
	}
}

// SMCServer is the connections to one address and port.
type SMCServer struct {
	Addr netip.Addr `json:"server"`
	Port uint16     `json:"port"`
	SMCCounts
}

// SMC finds which TCP traffic could move to SMC-R.
type SMC struct {
	// Subnets are the site's. Without them, each /24 and each IPv6 /64 is taken for one.
	Subnets []netip.Prefix
	Top     int
	Memory  int64
}

// tcpPair is all the connections between two addresses and ports, one after another.
type tcpPair struct {
	key    FlowKey // the lower end is its source
	past   SMCCounts
	server netip.AddrPort

	// The current connection.
	first, last             int64
	bytes                   uint64
	isn                     uint32
	vlan                    int16 // -1 for none
	hasSYN, offered, agreed bool
	mixesVLANs              bool
}

// hasSMCOption looks for RFC 7609's option, under either experimental kind. It stops at an option that makes no sense.
func hasSMCOption(options []byte) bool {
	const end, nothing, experiment1, experiment2 = 0, 1, 253, 254
	for len(options) > 1 && options[0] != end {
		size := int(options[1])
		switch {
		case options[0] == nothing:
			size = 1
		case size < 2 || size > len(options):
			return false
		case (options[0] == experiment1 || options[0] == experiment2) && string(options[2:size]) == "\xe2\xd4\xc3\xd9": // "SMCR" in EBCDIC
			return true
		}
		options = options[size:]
	}
	return false
}

func (q SMC) sameSubnet(a, b netip.Addr) bool {
	// The narrowest that holds an address is its subnet.
	subnet := func(addr netip.Addr) (narrowest netip.Prefix) {
		if len(q.Subnets) == 0 {
			narrowest, _ = addr.Prefix(map[bool]int{true: 24, false: 64}[addr.Is4()])
		}
		for _, p := range q.Subnets {
			if p.Contains(addr) && p.Bits() > narrowest.Bits() {
				narrowest = p.Masked()
			}
		}
		return narrowest
	}
	return subnet(a).IsValid() && subnet(a) == subnet(b)
}

func (q SMC) add(p *tcpPair, k *FlowKey, b *store.Batch, r *store.Record) {
	tcp, t := r.TCP(), b.Clock.UnixNano(r)
	opening := tcp.Flags() & (flagSYN | flagACK)
	if p.key = *k; opening == flagSYN && p.bytes > 0 && (!p.hasSYN || tcp.Seq() != p.isn) {
		q.finish(p)
	}
	vlan := int16(-1)
	if tci, tagged := r.VLAN(); tagged && tci&0xfff != 0 {
		vlan = int16(tci & 0xfff)
	}
	if p.bytes == 0 {
		p.first, p.last, p.vlan = t, t, vlan
	}
	p.first, p.last, p.bytes, p.mixesVLANs = min(p.first, t), max(p.last, t), p.bytes+uint64(max(r.FrameLen(), 1)), p.mixesVLANs || vlan != p.vlan
	sport, dport, _ := r.Ports()
	switch {
	case opening == flagSYN:
		p.server, p.hasSYN, p.isn, p.offered = netip.AddrPortFrom(r.Dst(), dport), true, tcp.Seq(), p.offered || hasSMCOption(tcp[20:])
	case opening == flagSYN|flagACK:
		p.server, p.agreed = netip.AddrPortFrom(r.Src(), sport), p.offered && hasSMCOption(tcp[20:])
	case !p.server.IsValid() && sport < dport: // with no handshake to go by, the lower port serves
		p.server = netip.AddrPortFrom(r.Src(), sport)
	case !p.server.IsValid():
		p.server = netip.AddrPortFrom(r.Dst(), dport)
	}
	if payload, _ := PayloadLength(r); payload > 0 {
		bin, _ := slices.BinarySearch(SegmentSizes[:], payload)
		p.past.Segments[bin]++
	}
}

// finish judges the current connection.
func (q SMC) finish(p *tcpPair) {
	one := map[bool]uint64{true: 1}
	sameSubnet, lifetime := q.sameSubnet(p.key.Src(), p.key.Dst()), time.Duration(p.last-p.first)
	eligible := sameSubnet && !p.mixesVLANs
	p.past.add(&SMCCounts{
		Connections: 1, Offered: one[p.offered], Agreed: one[p.agreed], SameSubnet: one[sameSubnet], SameVLAN: one[!p.mixesVLANs],
		Bytes: p.bytes, EligibleBytes: one[eligible] * p.bytes, SuitedBytes: one[eligible && lifetime >= SuitedLifetime && p.bytes >= SuitedBytes] * p.bytes,
		TotalLifetime: lifetime.Seconds(), LongestLifetime: lifetime.Seconds(),
	})
	*p = tcpPair{key: p.key, past: p.past, server: p.server}
}

// Run joins what all switches saw of a connection.
func (q SMC) Run(ctx context.Context, s Source) (report *SMCReport, err error) {
	report = &SMCReport{Subnets: q.Subnets, SegmentSizes: SegmentSizes[:], Servers: []SMCServer{}}
	servers := map[netip.AddrPort]*SMCServer{}
	report.Coverage, _, err = (&tally[tcpPair]{
		source: s, memory: cmp.Or(q.Memory, DefaultMemory), add: q.add,
		key: func(r *store.Record, _ uint16) (FlowKey, bool) {
			k := keyOf(r, 0)
			if cmp.Or(bytes.Compare(k.src[:], k.dst[:]), cmp.Compare(k.SrcPort, k.DstPort)) > 0 {
				k.src, k.dst, k.SrcPort, k.DstPort = k.dst, k.src, k.DstPort, k.SrcPort
			}
			return k, r.TCP() != nil
		},
		done: func(p *tcpPair) error {
			q.finish(p)
			if report.add(&p.past); servers[p.server] == nil && len(servers) < maxServers {
				servers[p.server] = &SMCServer{Addr: p.server.Addr(), Port: p.server.Port()}
			}
			if server := servers[p.server]; server != nil {
				server.add(&p.past)
			}
			return nil
		},
	}).run(ctx)
	sorted := slices.SortedFunc(maps.Values(servers), func(a, b *SMCServer) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), a.Addr.Compare(b.Addr), cmp.Compare(a.Port, b.Port))
	})
	report.Unlisted = report.Connections
	for _, server := range sorted[:min(len(sorted), q.Top)] {
		report.Servers, report.Unlisted = append(report.Servers, *server), report.Unlisted-server.Connections
	}
	return report, err
}
