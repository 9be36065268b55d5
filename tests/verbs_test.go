package tests

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func segments(first, count int) (frames [][]byte) {
	for n := first; n < first+count; n++ {
		frames = append(frames, testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, testkit.TCP(40000, 443, uint32(n), 1, 0x10, nil, 10)), 0x0800))
	}
	return frames
}

// trickle sends segments slowly enough for BMv2, and for a NAK from an emulated guest to matter.
func (c *cable) trickle(h host, first, count int) {
	for burst := range slices.Chunk(segments(first, count), 4) {
		c.send(h.T, burst...)
		time.Sleep(4 * time.Millisecond)
	}
}

// settled waits until the switch has sent n records, closes its streams, and returns their ledgers.
func (g guest) settled(config string, n uint64) (b report) {
	g.Helper()
	testkit.Eventually(g.T, func() error {
		b = g.outside.report("controller", "status", "--config", config)
		hasPending := slices.ContainsFunc(b.Streams, func(s stream) bool { return s.Pending > 0 })
		if b.Switches[0].Cloned < n || hasPending {
			return fmt.Errorf("%+v", b)
		}
		return nil
	})
	g.outside.run("controller", "remove", "--config", config)
	return g.outside.report("collector", append([]string{"status"}, g.statusFlags()...)...)
}

func testLinuxsResponder(g guest) {
	const v4, v6, vlan = "ip: 192.0.2.1", "ip: 2001:db8::1", "ip: 198.51.100.1, vlan: 7"
	buffers := map[string]string{"": "memory", "/tmp/rings": "disk (direct)", "/disk/rings": "disk (staged)"}
	for _, c := range []struct{ target, path, transport, ringDir, drop string }{
		{"soft", v4, "uc", "", ""},
		{"soft", v4, "uc", "/disk/rings", "0,300-309,599"},
		{"soft", v4, "rc", "/tmp/rings", ""},
		{"soft", v4, "rc", "", "100"},
		{"soft", v6, "uc", "/tmp/rings", ""},
		{"soft", v6, "uc", "", "0,300-309,599"},
		{"soft", v6, "rc", "", ""},
		{"soft", v6, "rc", "/disk/rings", "100"},
		{"soft", vlan, "uc", "", ""},
		{"soft", vlan, "uc", "/tmp/rings", "0,300-309,599"},
		{"soft", vlan, "rc", "/disk/rings", ""},
		{"soft", vlan, "rc", "", "100"},
		{"bmv2", v4, "uc", "", "0,300-309,599"},
		{"bmv2", v6, "rc", "/disk/rings", ""},
		{"bmv2", vlan, "rc", "", "100"},
	} {
		g.subtest(strings.NewReplacer("/", "", "ip: ", "").Replace(fmt.Sprint(c)), func(g guest) {
			if c.target == "bmv2" {
				testkit.Want(g.T, lab.CheckBMv2())
			}
			const count = 600
			h, flags := g.outside, []string{"--engine", "verbs", "--interface", "eth1", "--ring", "256KiB", "--store", "/tmp/history"}
			if c.ringDir != "" {
				flags = append(flags, "--ring-dir", c.ringDir)
			}
			defer g.sh("rm -rf /tmp/history /tmp/rings /disk/rings")
			collector, config := g.collect("", flags...), g.config(c.target, c.path+", transport: "+c.transport)
			h.startSwitch(c.target, 3)
			drop, _ := demo.ParseFrameSet(c.drop)
			h.lossyCable("end3", g.Tap(1), demo.Faults{Drop: drop})
			h.run("controller", "apply", "--config", config)
			in, wire := h.plug("end1"), h.plug("end3")
			for n := 0; n < count; n += 20 {
				in.trickle(h, n, 20)
				wire.received(h.T, n+20)
				if n+20 == count/2 {
					time.Sleep(300 * time.Millisecond) // so that even a slow guest's NAK arrives before the second half is sent
				}
			}

			s := g.settled(config, count).Streams[0]
			var want [][2]uint64
			if c.drop == "100" { // one round trip is lost, from the drop on
				want = [][2]uint64{{100, min(99+s.Lost, count/2)}}
			} else if c.drop != "" {
				want = [][2]uint64{{0, 0}, {300, 309}, {599, 599}}
			}
			if !s.Exact || s.Sent != count || !slices.Equal(s.Missing, want) || s.Buffer != buffers[c.ringDir] || s.BadICRC != nil {
				g.Errorf("%+v", s)
			}
			g.leavesNothing()
			collector.Stop()
			stores := []string{"/tmp/history"}
			if c.ringDir != "" {
				stores = append(stores, strings.TrimSpace(g.sh("ls "+c.ringDir+"/*.ring")))
			}
			for _, path := range stores {
				records := g.query(path)
				if uint64(len(records)) != s.Collected || slices.ContainsFunc(records, func(r record) bool { return *r.TCPSeq != r.Seq }) {
					g.Errorf("%s has %d of %d records, or a wrong one", path, len(records), s.Collected)
				}
			}
		})
	}
}

// nobody runs a program as a user with no privileges, and Linux's default locked-memory limit of 8 MiB.
const nobody = "/usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups"

func testBadSetUps(g guest) {
	h := g.outside
	h.startSwitch("soft", 3)
	refused := func(telemetry string, parts ...string) {
		g.Helper()
		h.refuses([]string{"controller", "apply", "--config", g.config("soft", telemetry)}, parts...)
		g.leavesNothing()
	}
	g.refuses(strings.Fields("collector serve --engine verbs --interface eth2"), "eth2 has no RoCE device", "rdma link add")
	g.refuses(strings.Fields(nobody+" collector serve --engine verbs --interface eth1"), "64MiB", "limit of 8MiB", "ulimit -l unlimited")

	collector := g.collect("", "--interface", "eth1", "--ring", "1MiB", "--address", "2001:db8::77")
	refused("roce: v1", "rxe0 has no GID for RoCE v1", "roce: v2")
	refused("ip: 2001:db8::1", "rxe0 has no GID for 2001:db8::77", "ip address add")
	refused("ip: 192.0.2.1, vlan: 8", "no interface for VLAN 8", "type vlan id 8")
	refused("ip: 203.0.113.1", "203.0.113.1", "ip route add")
	collector.Stop()

	collector = g.collect("prlimit --memlock=6291456 "+nobody, "--engine", "verbs", "--interface", "eth1", "--ring", "4MiB")
	refused("ip: 192.0.2.1", "CAP_NET_ADMIN", "ip neighbour replace 192.0.2.1 lladdr 02:00:00:00:00:01 dev eth1")
	g.sh("ip neighbour replace 192.0.2.1 lladdr 02:00:00:00:00:01 dev eth1")
	config := g.config("soft", "ip: 192.0.2.1")
	h.run("controller", "apply", "--config", config)
	changed := g.config("soft", "ip: 192.0.2.1, dscp: 1")
	h.refuses([]string{"controller", "apply", "--config", changed}, "4MiB more", "limit of 6MiB", "ulimit -l")
	h.run("controller", "remove", "--config", config)
	g.sh("ip neighbour delete 192.0.2.1 dev eth1") // fails if the collector removed an entry that it did not make
	g.leavesNothing()
	collector.Stop()

	g.sh("ip link set eth2 up")
	log := g.collect("", "--interface", "eth2").Output()
	if strings.Contains(log, "engine=verbs") || !strings.Contains(log, "not verbs, because eth2 has no RoCE device") {
		g.Error(log)
	}
}

func testPortAndAddressChanges(g guest) {
	h, config := g.outside, g.config("soft", "ip: 192.0.2.1")
	collector := g.collect("", "--interface", "eth1", "--ring", "1MiB")
	h.startSwitch("soft", 3)
	h.lossyCable("end3", g.Tap(1), demo.Faults{})
	h.start("controller", "run", "--config", config)
	in, collected := h.plug("end1"), uint64(0)
	awaitRecords := func() {
		g.Helper()
		collected = h.report("collector", append([]string{"status"}, g.statusFlags()...)...).collected()
		testkit.Eventually(g.T, func() error {
			in.trickle(h, 0, 20)
			b := h.report("collector", append([]string{"status"}, g.statusFlags()...)...)
			if b.collected() < collected+40 {
				return fmt.Errorf("%+v", b)
			}
			return nil
		})
	}
	awaitRecords()
	status := h.run("collector", append([]string{"status"}, g.statusFlags()...)...).stdout
	if !strings.Contains(status, "rcvd_pkts") || !strings.Contains(status, "eth1 has an RDMA device") {
		g.Error(status)
	}
	g.sh("ip link set eth1 down")
	g.await(collector, "the RDMA port is down")
	g.sh("ip link set eth1 up")
	awaitRecords()
	g.sh("ip neighbour show nud permanent | grep 192.0.2.1")
	g.sh("ip address delete 192.0.2.200/24 dev eth1; ip address add 192.0.2.210/24 dev eth1")
	awaitRecords()
	collector.Stop()
	g.leavesNothing()
}
