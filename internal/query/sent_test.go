package query

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// This file writes histories of random packets, and keeps its own account of them.

var sentStart = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// sentPacket is a packet that a switch made a record of.
type sentPacket struct {
	switchName     string
	time           int64
	src, dst       netip.Addr
	proto          uint8
	dport, outPort uint16
	vlan           uint16 // 0 for none
	size           int
	latency, queue uint32
	lost           bool
	tunnel         store.Tunnel // of the kind 0 for none
	dropped        bool
	reason         store.DropReason
	// software, unless it is the zero value, says that a software source made the record.
	software store.Software
	// raw, unless it is nil, is an IPv4 packet that takes the place of the one that the fields above describe.
	raw []byte
}

func randomPacket(random *rand.Rand) sentPacket {
	format := []string{"10.%d.%d.%d", "2001:db8:%d:%d::%d", "::ffff:10.%d.%d.%d"}[random.IntN(5)/2]
	address := func() netip.Addr {
		return netip.MustParseAddr(fmt.Sprintf(format, random.IntN(2), 127*random.IntN(3), random.IntN(3)))
	}
	p := sentPacket{
		src: address(), dst: address(), proto: []uint8{6, 17, 47}[random.IntN(3)], dport: uint16(443 * random.IntN(3)),
		outPort: uint16(random.IntN(3)), vlan: uint16(7 * random.IntN(2)),
		size: 60 + random.IntN(1400), latency: random.Uint32N(1e6), queue: random.Uint32N(1000),
	}
	if random.IntN(4) == 0 {
		p.tunnel = traffic.Tunnel(random)
	}
	if random.IntN(8) == 0 {
		p.dropped = true
		p.reason = traffic.DropReason(random)
	}
	if random.IntN(3) == 0 {
		p.fromSoftware(random)
	}
	return p
}

// fromSoftware makes some of the packet's facts unknown. Port 9 has only packets of which none is known.
func (p *sentPacket) fromSoftware(random *rand.Rand) {
	p.software = store.Software{NoLatency: random.IntN(2) == 0, NoQueueDepth: random.IntN(2) == 0, NoInPort: random.IntN(2) == 0}
	if p.software.NoLatency && p.software.NoQueueDepth {
		p.outPort = 9
		p.size += random.IntN(3) << 16
	}
	p.software.FrameLen = p.size
	if p.tunnel.Kind == store.VXLAN && !p.tunnel.IPv6 {
		p.tunnel.Kind = store.GRE
		p.tunnel.ID = 0xfe00_0005 * random.Uint32N(2)
		p.tunnel.NoID = p.tunnel.ID == 0
	}
}

func (p *sentPacket) fields() *store.Fields {
	ip := slices.Concat(testkit.IPv6(0, 0, p.proto, nil)[:8], p.src.AsSlice(), p.dst.AsSlice())
	if p.src.Is4() {
		ip = slices.Concat(testkit.IPv4(0, 0, p.proto, 0, nil)[:12], p.src.AsSlice(), p.dst.AsSlice())
	}
	f := &store.Fields{
		Proto: p.proto, FrameLen: p.size, OutPort: p.outPort, Tagged: p.vlan != 0, TCI: p.vlan, Latency: p.latency, QueueDepth: p.queue,
		SwitchTime: uint64(p.time - sentStart.UnixNano()), IPHeader: ip, TransportOffset: len(ip),
	}
	if p.raw != nil {
		f.Proto = p.raw[9]
		f.FrameLen = 14 + len(p.raw)
		f.IPHeader, f.TransportHeader = p.raw[:20], p.raw[20:]
		f.TransportOffset = 20
	} else if p.proto != 47 {
		f.TransportHeader = testkit.TCP(40000, p.dport, 1, 1, flagACK, nil, 0)
	}
	return f
}

// column returns a column's value as text, which is "-" if there is none.
func (p *sentPacket) column(key string) string {
	name, lengths, _ := strings.Cut(key, "/")
	prefix := func(a netip.Addr) string {
		bits4, bits6 := 32, 128
		count, _ := fmt.Sscanf(lengths, "%d/%d", &bits4, &bits6)
		if count == 1 {
			bits6 = 64
		}
		if a.Is4() {
			return netip.PrefixFrom(a, bits4).Masked().String()
		}
		return netip.PrefixFrom(a, bits6).Masked().String()
	}
	switch {
	case name == "src":
		return prefix(p.src)
	case name == "dst":
		return prefix(p.dst)
	case name == "switch":
		return p.switchName
	case name == "dport" && p.proto == 47, name == "vlan" && p.vlan == 0, name == "drop_reason" && !p.dropped:
		return "-"
	case strings.HasPrefix(name, "tunnel") && p.tunnel.Kind == 0, name == "tunnel_src" && p.tunnel.IPv6 && !p.src.Is4():
		return "-"
	case name == "tunnel_id" && p.tunnel.NoID, name == "in_port" && p.software.NoInPort:
		return "-"
	case name == "tunnel_src":
		return prefix(p.tunnel.Src)
	}
	numbers := map[string]any{
		"proto": p.proto, "dport": p.dport, "vlan": p.vlan, "out_port": p.outPort, "frame_len": p.size, "in_port": 0,
		"tunnel": uint8(p.tunnel.Kind), "tunnel_id": p.tunnel.ID, "drop_reason": uint8(p.reason),
	}
	return fmt.Sprint(numbers[name])
}

func (p *sentPacket) group(grouping string) (text string) {
	for key := range strings.FieldsFuncSeq(grouping, func(r rune) bool { return r == ',' }) {
		text += p.column(key) + " "
	}
	return text
}

// addTo adds the packet without the code under test.
func (p *sentPacket) addTo(s Sums, peaks, namesDrops bool) Sums {
	if p.dropped {
		s.Dropped++
	}
	if !p.dropped || namesDrops {
		s.Packets++
		s.Bytes += uint64(p.size)
	}
	if peaks && !p.dropped && !p.software.NoLatency {
		s.MaxLatency = max(s.MaxLatency, PeakOf(p.latency, true))
	}
	if peaks && !p.software.NoQueueDepth {
		s.MaxQueue = max(s.MaxQueue, PeakOf(p.queue, true))
	}
	return s
}

// textOf writes a group's values as sentPacket.group does.
func textOf(values []Value) (text string) {
	for _, v := range values {
		switch {
		case !v.Known:
			text += "- "
		case v.Prefix.IsValid():
			text += v.Prefix.String() + " "
		case v.Text != "":
			text += v.Text + " "
		default:
			text += fmt.Sprint(v.Number, " ")
		}
	}
	return text
}

// sentStream numbers one switch's records.
type sentStream struct {
	next, lost uint64
	last       int64
}

// storeSent writes packets to a history, in blocks of up to blockSize, four to a segment.
// The streams end with exact ledgers, or else with inexact ones.
func storeSent(t testing.TB, packets []sentPacket, blockSize int, exact bool) scan.Source {
	dir := t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	testkit.Check(t, err)
	var names []string
	streams := map[string]*sentStream{}
	for i := range packets {
		if i%(4*blockSize) == 4*blockSize-1 { // a new writer starts a new segment
			testkit.Check(t, w.Close())
			w, err = store.CreateHistory(dir, store.HistoryOptions{Wait: true})
			testkit.Check(t, err)
		}
		p := &packets[i]
		if streams[p.switchName] == nil {
			names = append(names, p.switchName)
			streams[p.switchName] = &sentStream{last: sentStart.UnixNano()}
		}
		s := streams[p.switchName]
		s.next++
		if p.lost {
			s.lost++
			continue
		}
		b := store.Batch{
			Switch: p.switchName, Epoch: uint32(1 + slices.Index(names, p.switchName)), First: s.next - 1,
			Records: make([]byte, store.RecordSize), Clock: store.Clock{Wall: sentStart.UnixNano()},
			Gap: store.Gap{Lost: s.lost}, GapStart: s.last,
		}
		f := p.fields()
		f.Seq = uint32(b.First)
		b.Record(0).Set(f)
		if p.tunnel.Kind != 0 {
			b.Record(0).SetTunnel(p.tunnel)
		}
		if p.dropped {
			b.Record(0).SetDropped(p.reason)
		}
		if p.software.FrameLen != 0 {
			b.Record(0).SetSoftware(p.software)
		}
		b.Record(0).Seal(b.Epoch)
		w.Append(&b)
		s.lost = 0
		s.last = p.time
		if i%blockSize == blockSize-1 {
			w.Flush()
		}
	}
	for i, name := range names {
		s := streams[name]
		ledger := store.Ledger{Sent: s.next - s.lost}
		w.CloseStream(&store.ClosedStream{
			Switch: name, Epoch: uint32(1 + i), Opened: sentStart, Closed: time.Unix(0, s.last), Exact: exact, Ledger: ledger,
		})
	}
	testkit.Check(t, w.Close())
	source, err := scan.Open(dir)
	testkit.Check(t, err)
	return source
}

// randomTraffic returns the packets of two switches over about 10 s, with pauses and runs of loss. The last ones are not lost.
func randomTraffic(random *rand.Rand) (packets []sentPacket) {
	const count = 2000
	now := sentStart.UnixNano()
	toLose := 0
	for i := range count {
		now += random.Int64N(5e6)
		if random.IntN(400) == 0 {
			now += random.Int64N(2e9)
		}
		if random.IntN(150) == 0 {
			toLose = 1 + random.IntN(1+random.IntN(60))
		}
		p := randomPacket(random)
		p.switchName = []string{"leaf", "spine"}[random.IntN(2)]
		p.time = now
		p.lost = toLose > 0 && i < count-100
		toLose--
		packets = append(packets, p)
	}
	return packets
}

// busyTraffic returns the packets of a few flows, which send so often that segments keep those of each second.
func busyTraffic(random *rand.Rand) (packets []sentPacket) {
	const count, flowCount, duration = 16_000, 6, 8 * time.Second
	var flows []sentPacket
	for i := range flowCount {
		flow := randomPacket(random)
		flow.switchName = []string{"leaf", "spine"}[i%2]
		flows = append(flows, flow)
	}
	for i := range count {
		p := flows[random.IntN(flowCount)]
		p.time = sentStart.Add(time.Duration(i) * duration / count).UnixNano()
		p.latency = random.Uint32N(1e6)
		p.queue = random.Uint32N(1000)
		p.lost = random.IntN(500) == 0 && i < count-100
		packets = append(packets, p)
	}
	return packets
}

// sentQuestion is a random scope and grouping, with the test's own reading of them.
type sentQuestion struct {
	scope      scan.Scope
	grouping   string
	group      Grouping
	passes     func(*sentPacket) bool
	namesDrops bool
}

func randomQuestion(t testing.TB, random *rand.Rand) (q sentQuestion) {
	groupings := []string{
		"", "src", "dst/16", "src/17/57,dport", "dst/0/0,vlan", "src/31/127,dst,proto", "switch", "out_port,switch", "frame_len",
		"out_port", "tunnel,tunnel_id", "tunnel_src/25/127", "drop_reason", "in_port",
	}
	q.grouping = groupings[random.IntN(len(groupings))]
	var err error
	if q.grouping != "" {
		q.group, err = ParseGrouping(q.grouping)
		testkit.Check(t, err)
	}
	q.passes = func(*sentPacket) bool { return true }
	q.namesDrops = q.grouping == "drop_reason"
	switch random.IntN(8) {
	case 2:
		q.scope.Filter, err = filter.Parse("dropped")
		q.passes = func(p *sentPacket) bool { return p.dropped }
		q.namesDrops = true
	case 3:
		q.scope.Filter, err = filter.Parse("geneve 5 or tunnel src 192.0.2.1")
		q.passes = func(p *sentPacket) bool {
			return p.tunnel.Kind == store.Geneve && p.tunnel.ID == 5 || p.tunnel.Src == traffic.TunnelEnds[0][0]
		}
	case 4:
		q.scope.Filter, err = filter.Parse("gre 0xfe000005 or (in_port != 3 and queue_depth < 500)")
		q.passes = func(p *sentPacket) bool {
			return p.tunnel.ID == 0xfe00_0005 || !p.software.NoInPort && !p.software.NoQueueDepth && p.queue < 500
		}
	case 0:
		q.scope.Filter, err = filter.Parse("dst port 443")
		q.passes = func(p *sentPacket) bool { return p.proto != 47 && p.dport == 443 }
	case 1:
		q.scope.Filter, err = filter.Parse("greater 700")
		q.passes = func(p *sentPacket) bool { return p.size >= 700 }
	}
	testkit.Check(t, err)
	if random.IntN(3) == 0 {
		q.scope.From = sentStart.Add(time.Duration(random.Int64N(3e9)))
		q.scope.To = q.scope.From.Add(time.Duration(1 + random.Int64N(6e9)))
	}
	if random.IntN(4) == 0 {
		q.scope.Switches = []string{"leaf"}
	}
	return q
}

// inRange ignores the filter, and whether the record was lost.
func (q *sentQuestion) inRange(p *sentPacket) bool {
	at := time.Unix(0, p.time)
	inTime := q.scope.To.IsZero() || !at.Before(q.scope.From) && at.Before(q.scope.To)
	return inTime && (q.scope.Switches == nil || p.switchName == "leaf")
}

func (q *sentQuestion) counts(p *sentPacket) bool { return !p.lost && q.inRange(p) && q.passes(p) }

// eachQuestion asks random questions of random histories.
func eachQuestion(t *testing.T, ask func(random *rand.Rand, packets []sentPacket, source scan.Source, q sentQuestion)) {
	for seed, newTraffic := range []func(*rand.Rand) []sentPacket{randomTraffic, randomTraffic, randomTraffic, busyTraffic} {
		random := rand.New(rand.NewPCG(uint64(seed), 13))
		packets := newTraffic(random)
		source := storeSent(t, packets, (50+random.IntN(300))*len(packets)/2000, true)
		for range 36 {
			ask(random, packets, source, randomQuestion(t, random))
		}
	}
}
