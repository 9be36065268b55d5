package tests

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

const switchAddress = "127.0.0.1:9559" // in a namespace of the test's own

// bothSwitches runs a test on the soft switch, and on BMv2 where that is installed.
func bothSwitches(t *testing.T, test func(h host, target string)) {
	for _, target := range []string{"soft", "bmv2"} {
		t.Run(target, func(t *testing.T) {
			if target == "bmv2" {
				testkit.Want(t, lab.CheckBMv2())
			}
			test(newHost(t), target)
		})
	}
}

// wirePorts makes veth pairs from sw1, sw2... to end1, end2...
func (h host) wirePorts(ports int) {
	for i := range ports {
		check(h.T, h.ns.Veth(fmt.Sprint("sw", i+1), h.ns, fmt.Sprint("end", i+1), 65535))
	}
}

// startSwitch starts a switch on the interfaces that wirePorts made.
func (h host) startSwitch(target string, ports int) *lab.Process {
	h.Helper()
	var interfaces, flags []string
	for i := range ports {
		interfaces = append(interfaces, fmt.Sprint("sw", i+1))
		flags = append(flags, "--port", fmt.Sprintf("%d=sw%[1]d", i+1))
	}
	if target == "soft" {
		p, _ := h.serve("softswitch", flags...)
		return p
	}
	p, err := lab.StartBMv2(h.ns, switchAddress, interfaces...)
	check(h.T, err)
	h.Cleanup(p.Kill)
	return p
}

// config writes a config for one switch, whose port 3 leads to the collector.
func (h host) config(target, telemetry, rest string) string {
	return h.configFor("127.0.0.1:7470", target, telemetry, rest)
}

func (h host) configFor(collector, target, telemetry, rest string) string {
	return testkit.WriteFile(h.T, "ringtap.yaml", fmt.Sprintf(`
collectors:
  - {name: rack1, address: %s}
switches:
  - name: edge1
    address: %s
    target: %s
    telemetry: {collector: rack1, port: 3, mac: "02:00:00:00:00:01", %s}
    forward: [{from: 1, to: 2}, {from: 2, to: 1}]
    %s
`, collector, switchAddress, target, telemetry, rest))
}

// carry sends frames through a programmed switch to `collector serve`, and checks all that comes out.
func carry(h host, target, telemetry, collectorIP string, paths []string) {
	t, dir := h.T, h.TempDir()
	h.wirePorts(3)
	h.startSwitch(target, 3)
	collector, _ := h.serve("collector", "serve", "--engine", "packet", "--interface", "end3", "--address", collectorIP, "--store", dir)
	config := h.config(target, telemetry, "")
	h.run("controller", "apply", "--config", config)
	again := h.run("controller", "apply", "--config", config).stdout
	if again != "edge1: no changes\n" {
		t.Errorf("a second apply did this:\n%s", again)
	}

	var frames [][]byte
	for _, path := range paths {
		frames = append(frames, readFrames(t, path)...)
	}
	want, _ := tsharkHeaders(t, writeFrames(t, frames, everySecond))
	in, out := h.plug("end1"), h.plug("end2")
	wire := h.plug("end3")
	sent := 0
	for burst := range slices.Chunk(frames, 16) { // no faster than the switch forwards
		in.send(t, burst...)
		sent += len(burst)
		out.received(t, sent)
	}
	if !slices.EqualFunc(out.received(t, sent), frames, bytes.Equal) {
		t.Error("forwarding changed a packet")
	}

	n := uint64(len(want))
	h.awaitCollected(n)
	h.run("controller", "remove", "--config", config)
	b := h.report("collector", "status")
	s := b.Streams[0]
	if len(b.Streams) != 1 || !s.Exact || s.Sent != n || s.Collected != n ||
		*s.BadICRC+*s.Refused+*s.Reordered != 0 || b.Switches[0] != (switchCounts{"edge1", n, n, 0}) {
		t.Errorf("%d IP packets gave %+v", n, b)
	}
	writes := writeFrames(t, wire.received(t, len(want)), everySecond)
	good := len(testkit.Tshark(t, writes, "infiniband.reth.dmalen == 128 and not _ws.malformed", "frame.number"))
	if good != len(want) {
		t.Errorf("tshark reads %d of %d frames as RDMA WRITEs", good, n)
	}
	v := h.verify(writes)
	if v["icrc_good"] != n || v["frames"] != n {
		t.Errorf("verify gives %v", v)
	}
	state := collector.Stop()
	if !state.Success() {
		t.Errorf("the collector ended with %v", state)
	}
	sameHeaders(t, h.query(dir), want)
}

func (h host) verify(path string) map[string]uint64 {
	h.Helper()
	figures := map[string]uint64{}
	for name, value := range decode[map[string]any](h.T, h.try("collector", "verify", "--json", path).stdout)[0] {
		if n, ok := value.(float64); ok {
			figures[name] = uint64(n)
		}
	}
	return figures
}

func TestSwitchCarriesPublicCaptures(t *testing.T) {
	paths := testkit.PublicCaptures(t)
	bothSwitches(t, func(h host, target string) { carry(h, target, "ip: 192.0.2.1", "192.0.2.200", paths) })
}

func TestSwitchSpeaksEveryForm(t *testing.T) {
	paths, err := filepath.Glob(kernelCapture("smc_*.pcap"))
	check(t, err)
	for _, telemetry := range []string{
		"roce: v1",
		"roce: v1, vlan: 7, transport: rc",
		"ip: 192.0.2.1, vlan: 7, dscp: 8",
		"ip: 2001:db8::1, transport: rc",
	} {
		address := "192.0.2.200"
		if strings.Contains(telemetry, "::") {
			address = "2001:db8::200"
		}
		t.Run(telemetry, func(t *testing.T) {
			bothSwitches(t, func(h host, target string) { carry(h, target, telemetry, address, paths) })
		})
	}
}
