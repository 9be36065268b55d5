package query

import (
	"cmp"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

const (
	client, server = tcptrack.Client, tcptrack.Server
	mss            = 1460
	ms             = time.Millisecond
)

// script writes the packets of one connection as a switch sees them. The client's port is the lower,
// so that only a handshake tells the sides rightly, and its sequence numbers soon wrap.
type script struct {
	packets []sentPacket
	now     time.Duration
	port    uint16
	// legs is the round trip from the switch to each side.
	legs    [2]time.Duration
	next    [2]uint32
	windows [2]uint16
	ids     [2]uint16
}

func newScript(port uint16) *script {
	return &script{
		port: port, legs: [2]time.Duration{2 * ms, 8 * ms}, next: [2]uint32{1<<32 - 3000, 77777}, windows: [2]uint16{500, 500},
	}
}

// send writes a side's next segment, some time after the last packet. It acknowledges all.
func (s *script) send(after time.Duration, from tcptrack.Side, flags byte, payload int) *script {
	var options []byte
	window := s.windows[from]
	if flags&flagSYN != 0 {
		options = []byte{2, 4, mss >> 8, mss & 0xff, 1, 3, 3, 7}
		window <<= 7
	}
	ports := [2]uint16{s.port, 50000}
	segment := testkit.TCP(ports[from], ports[from.Other()], s.next[from], s.next[from.Other()], flags, options, payload)
	binary.BigEndian.PutUint16(segment[14:], window)
	raw := testkit.IPv4(1, 2, 6, 0, segment)
	if from == server {
		raw = testkit.Reversed(raw)
	}
	s.ids[from]++
	binary.BigEndian.PutUint16(raw[4:], s.ids[from])
	s.next[from] += uint32(payload)
	if flags&(flagSYN|flagFIN) != 0 {
		s.next[from]++
	}
	return s.add(after, raw)
}

func (s *script) add(after time.Duration, raw []byte) *script {
	s.now += after
	s.packets = append(s.packets, sentPacket{switchName: "leaf", time: sentStart.Add(s.now).UnixNano(), raw: raw})
	return s
}

// again takes back some sequence numbers of a side.
func (s *script) again(from tcptrack.Side, count uint32) *script {
	s.next[from] -= count
	return s
}

// answer writes the segment that a side sends as soon as the last packet has reached it.
func (s *script) answer(from tcptrack.Side, flags byte, payload int) *script {
	return s.send(s.legs[from], from, flags, payload)
}

func (s *script) syn() *script { return s.send(0, client, flagSYN, 0) }

func (s *script) open() *script { return s.syn().accept() }

func (s *script) accept() *script {
	return s.answer(server, flagSYN|flagACK, 0).answer(client, flagACK, 0)
}

func (s *script) close() *script {
	return s.answer(client, flagFIN|flagACK, 0).answer(server, flagFIN|flagACK, 0).answer(client, flagACK, 0)
}

// rounds has a side send some full segments in each round trip.
func (s *script) rounds(from tcptrack.Side, rounds, segments int) *script {
	for range rounds {
		s.answer(from, flagACK, mss)
		for range segments - 1 {
			s.send(0, from, flagACK, mss)
		}
		s.answer(from.Other(), flagACK, 0)
	}
	return s
}

// requests has the client ask some times, and the server answer each after it has thought.
func (s *script) requests(count int, idle, think time.Duration) *script {
	for range count {
		s.send(s.legs[client]+idle, client, flagACK|tcptrack.PSH, 100)
		s.send(s.legs[server]+think, server, flagACK|tcptrack.PSH, 700).answer(client, flagACK, 0)
	}
	return s
}

// unreachable writes a router's ICMP message that quotes some bytes of a packet.
func (s *script) unreachable(after time.Duration, code byte, about []byte, quoted int) *script {
	checksum := func(b []byte) uint16 {
		var sum uint32
		for i := 0; i < len(b); i += 2 {
			sum += uint32(b[i])<<8 | uint32(b[i+1])
			sum = sum&0xffff + sum>>16
		}
		return ^uint16(sum)
	}
	message := slices.Concat([]byte{3, code, 0, 0, 0, 0, 0, 0}, about[:quoted])
	message[8+8] -= 3 // the TTL
	binary.BigEndian.PutUint16(message[8+10:], checksum(message[8:28]))
	binary.BigEndian.PutUint16(message[2:], checksum(message))
	return s.add(after, testkit.Reversed(testkit.IPv4(1, 254, 1, 0, message)))
}

// changed returns copies of those of the script's packets that change keeps.
func (s *script) changed(change func(i int, p *sentPacket) (keep bool)) (packets []sentPacket) {
	for i, p := range s.packets {
		if change(i, &p) {
			packets = append(packets, p)
		}
	}
	return packets
}

func fromClient(p *sentPacket) bool { return p.raw[12] == 203 }

func storeInOrder(t testing.TB, lists ...[]sentPacket) scan.Source {
	packets := slices.Concat(lists...)
	slices.SortStableFunc(packets, func(a, b sentPacket) int { return cmp.Compare(a.time, b.time) })
	return storeSent(t, packets, 500, true)
}

func connectionsOf(t testing.TB, q Connections, source scan.Source) (all []Connection) {
	t.Helper()
	_, err := q.Run(t.Context(), source, func(c *Connection) error {
		all = append(all, *c)
		return nil
	})
	testkit.Check(t, err)
	return all
}

func onlyConnection(t testing.TB, lists ...[]sentPacket) Connection {
	t.Helper()
	all := connectionsOf(t, Connections{}, storeInOrder(t, lists...))
	if len(all) != 1 {
		t.Fatalf("want one connection: %+v", all)
	}
	return all[0]
}

func filtered(t testing.TB, text string) scan.Scope {
	f, err := filter.Parse(text)
	testkit.Check(t, err)
	return scan.Scope{Filter: f}
}
