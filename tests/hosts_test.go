package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// TestBetweenTwoHosts has a collector in one guest, and a probe or a tail in the other. A bridge joins their eth1 and eth2.
func TestBetweenTwoHosts(t *testing.T) {
	h := newHost(t)
	rack, web := h.boot("6.12", 1), h.boot("6.12", 2)
	check(t, h.ns.IP("link add name lan type bridge", "link set lan addrgenmode none", "link set lan up"))
	for i, g := range []guest{rack, web} {
		check(t, h.ns.IP("link set "+g.Tap(1)+" master lan", "link set "+g.Tap(2)+" master lan"))
		g.sh(fmt.Sprintf(`sysctl net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2
			ip link set eth2 up; ip address add 198.51.100.%d/24 dev eth2; load-siw; rdma link add siw0 type siw netdev eth2`, 200+i))
	}
	both := func(name string, test func(rack, web guest)) {
		t.Run(name, func(t *testing.T) { test(rack.in(t), web.in(t)) })
	}
	both("probe over iWARP", func(rack, web guest) { testProbe(rack, web, "iWARP", 2, "198.51.100.200:7473") })
	both("probe over RoCE", func(rack, web guest) { testProbe(rack, web, "RoCE", 1, "192.0.2.200:7473") })
	both("SMC-R", testFeedOverSMC)
}

// testProbe has the probe watch the same interface that it sends its records from.
func testProbe(rack, web guest, protocol string, nic int, address string) {
	h, history := rack.outside, "/tmp/"+protocol
	start := func() *lab.Process {
		return rack.collect("", "--rdma-listen", address, "--ring", "64KiB", "--store", history)
	}
	collector := start()
	wire, in := h.sniff(rack.Tap(nic)), h.plug(web.Tap(nic))
	probe, _ := web.serve("softswitch", "--listen", web.Addr()+":9559", "--insecure",
		"--interface", fmt.Sprint("eth", nic), "--rdma", address)
	configFor := func(collector string) string {
		return testkit.WriteFile(h.T, "ringtap.yaml", fmt.Sprintf(`collectors: [{name: c, address: %q, insecure: true}]
switches: [{name: web, address: "%s:9559", insecure: true, target: soft, watch: [{proto: tcp}, {proto: udp}],
  telemetry: {collector: c, port: 3, mac: 020000000001, ip: 192.0.2.1}}]`, collector, web.Addr()))
	}
	sent := 0
	send := func(count int) {
		for burst := range slices.Chunk(segments(sent, count), 20) {
			for _, frame := range burst {
				copy(frame, "\xff\xff\xff\xff\xff\xff")
			}
			in.send(h.T, burst...)
			time.Sleep(40 * time.Millisecond)
		}
		sent += count
	}
	connections := 0
	awaitConnection := func() {
		h.Helper()
		connections++
		h.await(probe, fmt.Sprintf(`(?s)(the probe is connected" to="\S+ by %s.*){%d}`, protocol, connections))
	}

	// The collector refuses a probe whose ticket is for a stream at another collector.
	_, other := h.serve("collector", "serve", "--engine", "memory", "--listen", "127.0.0.1:0")
	h.run("controller", "apply", "--config", configFor(other))
	h.await(probe, "refuses the connection.*no such stream is open here")
	h.run("controller", "remove", "--config", configFor(other))

	config := configFor(rack.service())
	controller := h.start("controller", "run", "--config", config)
	awaitConnection()
	send(600) // more than the ring holds
	s := h.awaitCollected(600, rack.statusFlags()...).Streams[0]
	if s.Sent != 600 || !strings.Contains(s.Probe, protocol) {
		h.Errorf("%+v", s)
	}
	frames := writeFrames(h.T, wire.received(h.T, 1), everySecond)
	filters := map[string][]string{
		"iWARP": {
			"iwarp_mpa.req", "iwarp_mpa.rep",
			"iwarp_ddp.tagged_flag == 1 and iwarp_rdma.opcode == 0 and iwarp_mpa.ulpdulength > 256",
		},
		"RoCE": {"infiniband.cm.req", "infiniband.reth.dmalen > 256"},
	}
	for _, filter := range filters[protocol] {
		if len(testkit.Tshark(h.T, frames, filter, "frame.number")) == 0 {
			h.Errorf("tshark finds no %s", filter)
		}
	}

	// The connection breaks and is made again. The stream goes on, with the gap counted as lost.
	check(h.T, h.ns.IP("link set "+rack.Tap(nic)+" nomaster"))
	probeReportsLoss := func() bool {
		log := probe.Output()
		sinceConnected := log[strings.LastIndex(log, `the probe is connected" to`):]
		return strings.Contains(sinceConnected, "records are lost")
	}
	deadline := time.Now().Add(time.Minute)
	for !probeReportsLoss() && time.Now().Before(deadline) {
		send(200)
	}
	check(h.T, h.ns.IP("link set "+rack.Tap(nic)+" master lan"))
	awaitConnection()
	send(100)
	b := h.awaitCollected(700, rack.statusFlags()...)
	if len(b.Streams) != 1 || b.Streams[0].Sent != uint64(sent) || b.Streams[0].Lost == 0 {
		h.Errorf("%d packets gave %+v", sent, b)
	}

	// The collector is killed and started again. The probe connects to it, and a second stream begins.
	collector.Kill()
	send(40)
	collector = start()
	awaitConnection()
	send(100)
	controller.Stop()
	b = rack.settled(config, uint64(sent))
	collector.Stop()
	records := rack.query(history)
	if len(b.Streams) != 2 || b.Streams[0].Sent+b.Streams[1].Sent != uint64(sent) || b.Streams[0].Lost < 40 ||
		b.Streams[1].Collected != 100 || uint64(len(records)) != b.collected()-b.Streams[0].Unstored {
		h.Errorf("%d packets gave %+v, and %d records", sent, b, len(records))
	}
	if slices.ContainsFunc(records[:600], func(r record) bool { return *r.TCPSeq != r.Seq }) {
		h.Error("a record is not its packet's")
	}
	probe.Stop()
	rack.leavesNothing()
	web.leavesNothing()
}

func testFeedOverSMC(rack, web guest) {
	h, doctor := rack.outside, "collector doctor --smc --engine udp"
	check(h.T, web.diagnosis(doctor, finding{"SMC module", "fault", "modprobe"}))
	for i, g := range []guest{rack, web} {
		g.sh(fmt.Sprintf(`rdma link delete siw0; ip address flush dev eth2; ip address add 192.0.2.%d/24 dev eth2
			rdma link add rxe1 type rxe netdev eth2; load-smc; load-smc_diag`, 210+i))
	}
	check(h.T, web.diagnosis(doctor, finding{"SMC EID", "fault", "--set-eid"}))
	const group = " --set-pnetid NET1=eth1,NET1=rxe0,NET1=eth2,NET1=rxe1"
	check(h.T, rack.diagnosis(doctor+group+" --set-eid site-a", finding{"SMC EID", "ok", "SITE-A"}))
	check(h.T, web.diagnosis(doctor+group+" --set-eid site-b", finding{"SMC EID", "ok", "SITE-B"}))

	rack.collect("", "--smc", "--listen", "0.0.0.0:7470", "--engine", "packet", "--interface", "eth0", "--ring", "1MiB")
	h.serve("softswitch", "--generate", "--rate", "200")
	h.start("controller", "run", "--config", rack.config("soft", "ip: 198.18.1.1"))
	follow := func(transport string, flags ...string) *lab.Process {
		h.Helper()
		args := []string{"tail", "--collector", "192.0.2.200:7470", "--insecure", "--format", "jsonl"}
		tail := web.start("collector", append(args, flags...)...)
		h.await(tail, "(?s)following \\S+ by "+transport+`.*"seq"`)
		return tail
	}
	says := func(text string) {
		h.Helper()
		status := h.run("collector", append([]string{"status"}, rack.statusFlags()...)...).stdout
		found := slices.ContainsFunc(strings.Split(status, "\n"), func(line string) bool {
			return strings.HasPrefix(line, "Client 192.0.2.201:") && strings.Contains(line, text)
		})
		if !found {
			h.Errorf("status does not say %q:\n%s", text, status)
		}
	}
	plain := follow("TCP\n")
	says("TCP, not SMC-R: the peer does not offer SMC")
	plain.Stop()
	follow("TCP, not SMC-R: .*EID", "--smc").Stop()

	check(h.T, web.diagnosis(doctor+" --set-eid SITE-A", finding{"SMC EID", "ok", "SITE-A"}))
	wires := []*cable{h.sniff(web.Tap(1)), h.sniff(web.Tap(2))}
	tail := follow("SMC-R\n", "--smc")
	says(": SMC-R")
	awaitLines := func() {
		h.Helper()
		want := strings.Count(tail.Output(), "\n") + 400
		testkit.Eventually(h.T, func() error {
			got := strings.Count(tail.Output(), "\n")
			if got < want {
				return fmt.Errorf("%d of %d lines have come", got, want)
			}
			return nil
		})
	}
	awaitLines()
	busy := 0
	if len(wires[1].received(h.T, 0)) > len(wires[0].received(h.T, 0)) {
		busy = 1
	}
	idleBefore := len(wires[1-busy].received(h.T, 0))
	web.sh(fmt.Sprintf("ip link set eth%d down", 1+busy))
	awaitLines()
	tail.Stop()
	var records []record
	for line := range strings.Lines(tail.Output()) {
		if strings.HasPrefix(line, "{") {
			records = append(records, decode[record](h.T, line)...)
		}
	}
	afterFailover := writeFrames(h.T, wires[1-busy].received(h.T, 0)[idleBefore:], everySecond)
	writes := testkit.Tshark(h.T, afterFailover, "infiniband.reth.dmalen > 128", "frame.number")
	n := len(records)
	if records[n-1].Seq-records[0].Seq != uint64(n-1) || len(writes) == 0 || strings.Contains(tail.Output(), "too slow") {
		h.Errorf("%d records from %d to %d, and %d WRITEs on the other link", n, records[0].Seq, records[n-1].Seq, len(writes))
	}
}
