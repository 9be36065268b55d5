package query

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

const ack, fin, rst, syn = flagACK, flagFIN | flagACK, flagRST | flagACK, flagSYN

// askScripts plays scripts on ports of their own, each a minute after the last, and returns their connections.
func askScripts(t *testing.T, plays []func(*script)) []Connection {
	var packets []sentPacket
	for i, play := range plays {
		s := newScript(uint16(1000 + i))
		s.now = time.Duration(i) * time.Minute
		play(s)
		packets = append(packets, s.packets...)
	}
	all := connectionsOf(t, Connections{}, storeInOrder(t, packets))
	if len(all) != len(plays) {
		t.Fatalf("%d scripts gave %d connections: %+v", len(plays), len(all), all)
	}
	return all
}

func TestEveryOutcome(t *testing.T) {
	refuse := func(s *script) *script { return s.again(server, s.next[server]).answer(server, rst, 0) }
	other := newScript(9).syn().packets[0].raw
	cases := []struct {
		want tcptrack.Outcome
		play func(*script)
	}{
		{tcptrack.Open, func(s *script) { s.open() }},
		{tcptrack.Open, func(s *script) { s.syn().answer(server, syn|ack, 0) }},
		{tcptrack.Open, func(s *script) { s.open().answer(client, fin, 0).answer(server, ack, 10) }},
		{tcptrack.Closed, func(s *script) { s.open().close() }},
		{tcptrack.Closed, func(s *script) { s.open().close().answer(server, flagRST, 0) }},
		{tcptrack.Closed, func(s *script) { refuse(s.syn()).again(client, 1).send(time.Second, client, syn, 0).accept().close() }},
		{tcptrack.Reset, func(s *script) { s.open().answer(server, rst, 0) }},
		{tcptrack.Reset, func(s *script) { s.open().answer(server, fin, 0).answer(client, flagRST, 0) }},
		{tcptrack.Reset, func(s *script) { s.syn().answer(server, syn|ack, 0).answer(client, flagRST, 0) }},
		{tcptrack.Refused, func(s *script) { refuse(s.syn()) }},
		{tcptrack.Refused, func(s *script) { refuse(refuse(s.syn()).again(client, 1).send(time.Second, client, syn, 0)) }},
		{tcptrack.Refused, func(s *script) { refuse(s) }},
		{tcptrack.Unanswered, func(s *script) { s.syn().again(client, 1).send(time.Second, client, syn, 0) }},
		{tcptrack.Unanswered, func(s *script) { s.syn().unreachable(ms, 3, other, 28) }},
		{tcptrack.Unanswered, func(s *script) { s.syn().unreachable(ms, 3, other, 48) }},
		{tcptrack.Unanswered, func(s *script) { s.syn().unreachable(ms, 4, s.packets[0].raw, 28) }},
		{tcptrack.Unanswered, func(s *script) { s.syn().unreachable(9*time.Second, 1, s.packets[0].raw, 28) }},
		{tcptrack.Unreachable, func(s *script) { s.syn().unreachable(3*time.Second, 1, s.packets[0].raw, 28) }},
		{tcptrack.Unreachable, func(s *script) { s.syn().unreachable(ms, 13, s.packets[0].raw, 48) }},
		{tcptrack.Unreachable, func(s *script) { s.syn().unreachable(-ms, 13, s.packets[0].raw, 48) }}, // by another clock
		{tcptrack.Closed, func(s *script) { s.syn().unreachable(ms, 1, s.packets[0].raw, 28).accept().close() }},
		{tcptrack.Unanswered, func(s *script) { s.syn() }},
	}
	var plays []func(*script)
	for _, c := range cases {
		plays = append(plays, c.play)
	}
	for i, c := range askScripts(t, plays) {
		if c.Outcome != cases[i].want || c.Server.Port() != 50000 {
			t.Errorf("script %d is %s: %+v", i, cases[i].want, c)
		}
	}
}

func TestASYNAtTheEndOfTheRangeIsNotYetUnanswered(t *testing.T) {
	source := storeInOrder(t, newScript(1).open().packets)
	got := connectionsOf(t, Connections{Scope: scan.Scope{To: sentStart.Add(ms)}}, source)
	if len(got) != 1 || got[0].Outcome != tcptrack.Open || got[0].Total().Packets != 1 {
		t.Errorf("%+v", got)
	}
}

func TestEachWaitGoesToItsLimit(t *testing.T) {
	const second = time.Second
	cases := []struct {
		limit tcptrack.Limit
		wait  time.Duration // to within a tenth
		play  func(*script)
	}{
		{tcptrack.Network, 510 * ms, func(s *script) { s.open().rounds(client, 50, 10) }},
		{tcptrack.Network, 510 * ms, func(s *script) { s.open().rounds(server, 50, 10).send(20*second, client, fin, 0) }},
		{tcptrack.Network, second, func(s *script) {
			s.open().answer(client, ack, mss).again(client, mss).send(second, client, ack, mss).answer(server, ack, 0)
		}},
		{tcptrack.Receiver, 490 * ms, func(s *script) {
			s.windows[server] = 4*mss>>7 + 1
			s.open().rounds(client, 50, 4)
		}},
		{tcptrack.Receiver, 490 * ms, func(s *script) { // the switch is beside the receiver, and never sees the window full
			s.legs = [2]time.Duration{10 * time.Microsecond, 10 * ms}
			s.windows[client] = 4*mss>>7 + 1
			s.open().rounds(server, 200, 1)
			for i := range s.packets[3:] {
				round, inRound := i/8, i%8
				s.packets[3+i].time = s.packets[2].time + int64(round+1)*int64(10*ms+80*time.Microsecond) + int64(inRound)*10_000
			}
		}},
		{tcptrack.Receiver, 2 * second, func(s *script) {
			s.open().windows[server] = 0
			s.rounds(client, 1, 2).again(client, 1).send(second, client, ack, 0).next[client]++ // a probe
			s.windows[server] = 500
			s.send(second, server, ack, 0).rounds(client, 1, 2)
		}},
		{tcptrack.QuietServer, 150 * ms, func(s *script) { s.open().requests(5, 0, 30*ms).close() }},
		{tcptrack.QuietServer, 5 * second, func(s *script) {
			s.open().answer(client, ack, 100).answer(server, ack, 0).send(5*second, client, rst, 0)
		}},
		{tcptrack.QuietServer, second, func(s *script) { s.open().send(second, server, ack, 20).answer(client, ack, 0) }},
		{tcptrack.QuietSender, 500 * ms, func(s *script) { s.open().requests(5, 100*ms, 0).close() }},
		{tcptrack.QuietSender, 990 * ms, func(s *script) { // a segment is always on its way, and still the sender could send more
			s.legs[server] = 100 * ms
			s.open()
			for range 100 {
				s.send(10*ms, client, ack|tcptrack.PSH, 200)
			}
		}},
	}
	var plays []func(*script)
	for _, c := range cases {
		plays = append(plays, c.play)
	}
	for i, c := range askScripts(t, plays) {
		want := cases[i]
		if c.Limit != want.limit || (c.Waits[want.limit]-want.wait).Abs() > want.wait/10 {
			t.Errorf("script %d waits %v for the %v: got %v of %v", i, want.wait, want.limit, c.Limit, c.Waits)
		}
	}
}

func TestTheRoundTripFollowsThePathAndNotTheHosts(t *testing.T) {
	all := askScripts(t, []func(*script){
		func(s *script) {
			s.open().rounds(client, 100, 2).legs[server] = 98 * ms
			s.rounds(client, 300, 2)
		},
		func(s *script) { s.open().requests(9, 20*ms, 30*ms) },
		func(s *script) {
			s.open()
			for range 9 {
				s.send(time.Second, client, ack, 10).send(s.legs[server]+41*ms, server, ack, 0) // a delayed ACK
			}
		},
		func(s *script) { // the ACK may be for either sending
			s.open().answer(client, ack, 10).again(client, 10).send(300*ms, client, ack, 10).send(ms, server, ack, 0)
		},
	})
	for i, c := range all {
		want := 10 * ms
		if i == 0 {
			want = 100 * ms
		}
		if c.RTT != want || c.MaxRTT != want || c.MinRTT != 10*ms || c.Handshake != 10*ms || c.Legs[client] != 2*ms {
			t.Errorf("script %d takes %v: %+v", i, want, c.Timing)
		}
	}
}

// troubled has a round trip of 10 ms, a full window, one retransmission, and 200 segments of data.
func troubled() *script {
	s := newScript(1)
	s.windows[server] = 4*mss>>7 + 1
	return s.open().rounds(client, 25, 4).again(client, mss).rounds(client, 1, 1).rounds(client, 25, 4).close()
}

func wantTroubled(t *testing.T, c Connection) {
	t.Helper()
	counts := c.Sent[client].Data == 200*mss && c.Total().Retransmissions == 1
	if !counts || c.Outcome != tcptrack.Closed || c.RTT != 10*ms || c.Limit != tcptrack.Receiver || c.Client.Port() != 1 {
		t.Errorf("%+v", c)
	}
}

func TestAConnectionAtSeveralSwitchesIsOneRow(t *testing.T) {
	s := troubled()
	at := func(name string, keep func(int, *sentPacket) bool) []sentPacket {
		return s.changed(func(i int, p *sentPacket) bool {
			p.switchName = name
			p.time += 300_000
			p.vlan = 7
			return keep(i, p)
		})
	}
	late := at("late", func(i int, _ *sentPacket) bool { return i > 100 })
	out := at("out", func(_ int, p *sentPacket) bool { return fromClient(p) })
	back := at("back", func(_ int, p *sentPacket) bool { return !fromClient(p) })
	all := onlyConnection(t, late, s.packets, out)
	wantTroubled(t, all)
	if all.Switch != "leaf" || all.Switches != 3 || all.Total().Packets != uint64(len(s.packets)) {
		t.Errorf("%+v", all)
	}

	split := onlyConnection(t, out, back)
	if split.Sent != all.Sent || split.Outcome != tcptrack.Closed || split.RTT != 10*ms || split.Limit != tcptrack.Unknown {
		t.Errorf("with each direction at a switch of its own: %+v", split)
	}
}

func TestOneDirectionNamesNoLimit(t *testing.T) {
	for _, side := range []tcptrack.Side{client, server} {
		c := onlyConnection(t, troubled().changed(func(_ int, p *sentPacket) bool { return fromClient(p) == (side == client) }))
		wantRTT := [2]time.Duration{10 * ms, -1}[side]
		whole := c.Outcome == tcptrack.Closed && c.Client.Port() == 1 && c.Total().Data == 200*mss
		if !whole || c.Limit != tcptrack.Unknown || c.RTT != wantRTT {
			t.Errorf("of side %d: %+v", side, c)
		}
	}
}

func TestCopiesFromAMirrorPortChangeOnlyTheCounts(t *testing.T) {
	s := troubled()
	c := onlyConnection(t, s.packets, s.changed(func(_ int, p *sentPacket) bool {
		p.time += 20_000
		return true
	}))
	wantTroubled(t, c)
	if c.Total().Packets != 2*c.Total().Segments || c.Total().Segments != uint64(len(s.packets)) {
		t.Errorf("%+v", c.Sent)
	}
}

func TestVLANsPartConnectionsButNotDirections(t *testing.T) {
	s := troubled()
	tagged := func(out, back uint16) []sentPacket {
		return s.changed(func(_ int, p *sentPacket) bool {
			p.vlan = back
			if fromClient(p) {
				p.vlan = out
			}
			return true
		})
	}
	all := connectionsOf(t, Connections{}, storeInOrder(t, tagged(10, 10), tagged(20, 20), tagged(30, 0)))
	for i, c := range all {
		wantTroubled(t, c)
		if len(all) != 3 || c.VLAN != uint16(10+10*i) {
			t.Errorf("connection %d of %d has VLAN %d", i, len(all), c.VLAN)
		}
	}
}

func TestPortsThatAreUsedAgainMakeANewConnection(t *testing.T) {
	s := newScript(1)
	renumber := func() *script {
		s.now += time.Second
		s.next = [2]uint32{s.next[client] + 1<<28, s.next[server] - 1<<28}
		return s
	}
	s.open().requests(1, 0, 0).close()
	renumber().open().requests(2, 0, 0) // its end is not seen
	renumber().open().requests(3, 0, 0).answer(server, rst, 0)
	renumber().requests(4, 0, 0).close() // its handshake is not seen
	renumber().next[client]++
	s.answer(server, syn|ack, 0).answer(client, ack, 0).requests(5, 0, 0).close() // its SYN is not seen
	elsewhere := s.changed(func(_ int, p *sentPacket) bool {
		p.switchName = "spine"
		return true
	})

	want := []tcptrack.Outcome{tcptrack.Closed, tcptrack.Open, tcptrack.Reset, tcptrack.Closed, tcptrack.Closed}
	source := storeInOrder(t, s.packets, elsewhere)
	all := connectionsOf(t, Connections{}, source)
	for i, c := range all {
		total := c.Total()
		if len(all) != 5 || c.Outcome != want[i] || total.Data != uint64(800*(i+1)) || total.Retransmissions > 0 || c.Switches != 2 {
			t.Errorf("connection %d of %d: %+v", i, len(all), c)
		}
	}
	reset := connectionsOf(t, Connections{Scope: filtered(t, "rst")}, source)
	if len(reset) != 1 || reset[0] != all[2] {
		t.Errorf("a filter does not pick the whole of one connection: %+v", reset)
	}
}

func TestWithoutTheHandshakeNoMoreIsSaidThanIsKnown(t *testing.T) {
	ask := func(s *script) Connection {
		all := connectionsOf(t, Connections{Scope: scan.Scope{From: sentStart.Add(11 * ms)}}, storeInOrder(t, s.packets))
		if len(all) != 1 || all[0].SawOpening() || all[0].Server.Port() != 1 || all[0].Handshake != -1 {
			t.Fatalf("%+v", all)
		}
		return all[0]
	}
	// The window may be full or 128 times as large, for all that the records show.
	probing := newScript(1).open()
	for range 10 { // a retransmission that nothing asked for shows no loss
		probing.rounds(client, 5, 4).again(client, mss).rounds(client, 1, 1)
	}
	for _, s := range []*script{troubled(), probing, newScript(1).open().rounds(client, 50, 4)} {
		c := ask(s)
		if c.Limit != tcptrack.Unknown || c.Legs[client] != 8*ms {
			t.Errorf("%+v", c.Timing)
		}
	}
	s := newScript(1).open().requests(1, 0, 0).rounds(client, 5, 4)
	s.windows[server] = 0
	s.rounds(client, 1, 4).send(time.Second, server, ack, 0)
	c := ask(s)
	if c.Limit != tcptrack.Receiver || c.Total().ZeroWindows != 2 {
		t.Errorf("a zero window needs no scale: %+v", c)
	}
}

func TestMissingRecordsAreNeitherRetransmissionsNorSilence(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 2))
		s := newScript(1).open().rounds(client, 100, 6).close()
		outage := 10 + random.IntN(100) // most of the connection's time
		var lost uint64
		for i := 3; i < len(s.packets)-10; i++ {
			s.packets[i].lost = random.IntN(20) == 0 || seed%2 == 0 && i >= outage && i < outage+500
			if s.packets[i].lost {
				lost++
			}
		}
		c := onlyConnection(t, s.packets)
		want := []tcptrack.Limit{tcptrack.Unknown, tcptrack.Network}[seed%2]
		if c.Total().Retransmissions > 0 || c.Total().Data != 600*mss || c.RTT != 10*ms || c.Limit != want || c.Missing.AtMost != lost {
			t.Errorf("seed %d lost %d: %+v", seed, lost, c)
		}
	}
}

func TestConnectionsAreTheSamePastTheMemoryCap(t *testing.T) {
	var packets []sentPacket
	for port := range uint16(600) {
		s := newScript(port)
		s.now = time.Duration(port) * 100 * time.Microsecond
		s.open().requests(int(port%3), 0, 0).close()
		s.packets[1].lost = port%5 == 0
		packets = append(packets, s.packets...)
	}
	source := storeInOrder(t, packets)
	for _, scope := range []scan.Scope{{}, filtered(t, "dst port 50000 and greater 100")} {
		whole := connectionsOf(t, Connections{Scope: scope}, source)
		var parts []Connection
		result, err := Connections{Scope: scope, Memory: 200 << 10}.Run(t.Context(), source, func(c *Connection) error {
			parts = append(parts, *c)
			return nil
		})
		testkit.Check(t, err)
		slices.SortFunc(parts, func(a, b Connection) int { return cmp.Compare(a.Start, b.Start) })
		if len(whole) < 400 || result.Passes < 3 || !slices.Equal(parts, whole) {
			t.Errorf("%d connections, and %d in %d passes", len(whole), len(parts), result.Passes)
		}
	}

	reused := newScript(1)
	for range 300 {
		reused.open().close().next[client] += 1 << 20
	}
	_, err := Connections{Memory: 200 << 10}.Run(t.Context(), storeInOrder(t, reused.packets), func(*Connection) error { return nil })
	_ = refusalOf(t, err, CountedConnections)
}

func TestAFullLossLogStillBoundsTheLoss(t *testing.T) {
	log := newLossLog(1000)
	for i := range int64(1000) {
		gap := scan.Gap{Switch: "leaf", From: 10 * i, To: 10*i + 2}
		gap.Lost = 1
		log.add(&gap)
	}
	got := log.missing(new(scan.Coverage), "leaf", scan.Span{From: 3000, To: 4000})
	if got.AtMost < 100 || got.AtMost > 400 || len(log.of("leaf").gaps) > 12 {
		t.Errorf("%+v from %d gaps", got, len(log.of("leaf").gaps))
	}
}

func TestATimelineAddsUpToItsConnection(t *testing.T) {
	s := troubled()
	neighbour := newScript(2).open().rounds(client, 50, 2)
	source := storeInOrder(t, s.packets, neighbour.packets)
	c := connectionsOf(t, Connections{}, source)[0]
	whole, err := Timeline{Connection: c.ConnectionID, Step: 7 * ms, MaxSegments: 1000}.Run(t.Context(), source)
	testkit.Check(t, err)
	var waits tcptrack.Times
	var data, retransmissions uint64
	for _, v := range whole.Intervals {
		data += v.Data[client]
		retransmissions += v.Retransmissions
		for limit := range waits {
			waits[limit] += v.Waits[limit]
		}
		if v.RTT != -1 && v.RTT != 10*ms || v.Waits[v.Waits.Longest()] > v.Length {
			t.Errorf("%+v", v)
		}
	}
	if waits != c.Waits || data != 200*mss || retransmissions != 1 || len(whole.Segments) != len(s.packets) {
		t.Fatalf("%v, %d bytes, %d retransmissions and %d segments, of %+v", waits, data, retransmissions, len(whole.Segments), c)
	}
	want := tcptrack.SeenSegment{
		Time: s.packets[12].time, From: server, Flags: ack, Seq: 1, Ack: 1 + 8*mss, Window: 46 << 7, Answer: 8 * ms, RTT: 10 * ms,
	}
	if whole.Segments[12] != want {
		t.Errorf("past the wrap, got %+v", whole.Segments[12])
	}

	thin, err := Timeline{Connection: c.ConnectionID, MaxSegments: 20}.Run(t.Context(), source)
	isRetransmission := func(s tcptrack.SeenSegment) bool { return s.Retransmission }
	if err != nil || len(thin.Segments) > 20 || len(thin.Segments) < 10 || !slices.ContainsFunc(thin.Segments, isRetransmission) {
		t.Errorf("%+v: %v", thin.Segments, err)
	}

	zoom := Timeline{Connection: c.ConnectionID, From: time.Unix(0, want.Time), Step: time.Microsecond, MaxSegments: 20}
	zoom.To = zoom.From.Add(5 * time.Microsecond)
	zoomed, err := zoom.Run(t.Context(), source)
	if err != nil || len(zoomed.Intervals) != 5 || !reflect.DeepEqual(zoomed.Segments, []tcptrack.SeenSegment{want}) {
		t.Errorf("%+v: %v", zoomed, err)
	}
	_, err = Timeline{Connection: c.ConnectionID, Step: time.Microsecond, Memory: 1 << 20}.Run(t.Context(), source)
	_ = refusalOf(t, err, CountedIntervals)
}
