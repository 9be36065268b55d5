package tests

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/roce"
)

func TestXDPTakesItsOwnFramesAndPassesTheRest(t *testing.T) {
	for telemetry, address := range map[string]string{
		"roce: v1":                              "192.0.2.2",
		"ip: 192.0.2.1":                         "192.0.2.2",
		"ip: 192.0.2.1, vlan: 7, transport: rc": "192.0.2.2",
		"ip: 2001:db8::1, vlan: 7":              "2001:db8::2",
	} {
		t.Run(telemetry, func(t *testing.T) {
			h := newHost(t)
			h.wirePorts(3)
			check(t, h.ns.IP("link add cable numtxqueues 4 numrxqueues 4 type veth peer name nic numtxqueues 4 numrxqueues 4",
				"link set cable addrgenmode none", "link set nic addrgenmode none", "link set cable up", "link set nic up"))
			collector, _ := h.serve("collector", "serve", "--interface", "nic", "--address", address,
				"--engine-cpus", "0", "--reader-cpus", "0", "--numa-node", "0")
			log := collector.Output()
			if !strings.Contains(log, "engine=xdp") || !strings.Contains(log, "queues: 4") {
				t.Fatal(log)
			}
			h.startSwitch("soft", 3)
			drop, _ := demo.ParseFrameSet("10")
			h.lossyCable("end3", "cable", demo.Faults{Drop: drop})
			h.run("controller", "apply", "--config", h.config("soft", telemetry, ""))
			kernel := h.plug("nic")
			wire, in := h.plug("end3"), h.plug("end1")
			in.trickle(h, 0, 200)
			s := h.awaitCollected(100).Streams[0]
			if *s.BadICRC != 0 {
				t.Errorf("%+v", s)
			}

			// These must reach the kernel: other traffic, and one of our frames cut short or sent to another queue pair or address.
			ours := wire.received(t, 1)[0]
			others := append(segments(0, 1), testkit.EditRoCE(slices.Clone(ours), func(f *roce.Frame) { f.BTH[5] ^= 1 }), ours[:40])
			var f roce.Frame
			check(t, f.Parse(ours))
			if f.Dst.Is4() {
				f.Dst = netip.MustParseAddr("192.0.2.9")
			} else {
				f.Dst = netip.MustParseAddr("2001:db8::9")
			}
			others = append(others, f.AppendWrite(nil, roce.Write{DestQP: f.BTH.DestQP()}, f.Payload))
			h.plug("cable").send(t, others...)
			got := kernel.received(t, len(others))
			if len(got) != len(others) {
				t.Errorf("the kernel got %d frames", len(got))
			}

			collector.Kill()
			h.serve("collector", "serve", "--engine", "xdp", "--interface", "nic")
		})
	}
}
