package released

import (
	"net"
	"os"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

const (
	etherTypeIPv4 = 0x0800
	etherTypeARP  = 0x0806
	etherTypeVLAN = 0x8100
	protoTCP      = 6
	protoUDP      = 17

	// firstPort is the destination port of a site's first packet. Each later packet has the next, so that none is like another.
	firstPort = 10000
)

// offer sends n packets into the switch, and returns their destination ports.
func (s *site) offer(n int) (ports []int) {
	for range n {
		port := firstPort + s.offered
		s.sendUDP(port)
		s.offered++
		ports = append(ports, port)
	}
	return ports
}

// startSoftSwitch starts a soft switch that plays a capture from a pipe. It returns what sends any frame into port 1.
func (s *site) startSoftSwitch(b *build) (send func(frame []byte)) {
	s.Helper()
	readEnd, writeEnd, err := os.Pipe()
	check(s.T, err)
	s.Cleanup(func() {
		check(s.T, readEnd.Close())
		check(s.T, writeEnd.Close())
	})
	capture := pcapgo.NewWriter(writeEnd)
	check(s.T, capture.WriteFileHeader(65535, layers.LinkTypeEthernet))
	send = func(frame []byte) {
		info := gopacket.CaptureInfo{Timestamp: time.Now(), CaptureLength: len(frame), Length: len(frame)}
		check(s.T, capture.WritePacket(info, frame))
	}

	// The switch serves only once it has read a first packet. This one is not IP, so it makes no record.
	send(testkit.Ethernet(make([]byte, 46), etherTypeARP))
	cmd := b.command("softswitch", "--listen", s.ip+switchPort, "--pcap", "-")
	cmd.Stdin = readEnd
	s.start(cmd, "msg=serving")

	s.target = "soft"
	s.switchIP = s.ip
	s.engineFlags = []string{"--engine", "udp", "--address", s.ip}
	s.sendUDP = func(dstPort int) {
		send(testkit.Ethernet(testkit.IPv4(1, 2, protoUDP, 0, testkit.UDP(5000, uint16(dstPort), 20)), etherTypeIPv4))
	}
	s.writeConfig(forwarding)
	return send
}

// startBMv2 moves the site into a namespace of its own, and starts BMv2 there with no program.
func (s *site) startBMv2() {
	s.Helper()
	ns, err := lab.NewNamespace()
	check(s.T, err)
	s.Cleanup(func() { check(s.T, ns.Close()) })
	for _, port := range []string{"1", "2", "3"} {
		check(s.T, ns.Veth("sw"+port, ns, "end"+port, 1500))
	}
	check(s.T, ns.IP(
		"address add 203.0.113.1/24 dev end1",
		"neighbour add 203.0.113.2 lladdr 02:00:00:00:00:02 dev end1",
		"address add 192.0.2.2/24 dev end3",
	))

	bmv2, err := lab.StartBMv2(ns, s.ip+switchPort, "sw1", "sw2", "sw3")
	check(s.T, err)
	s.Cleanup(bmv2.Kill)

	var sender *net.UDPConn
	check(s.T, ns.Do(func() (err error) {
		sender, err = net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(203, 0, 113, 1)})
		return err
	}))
	s.Cleanup(func() { check(s.T, sender.Close()) })

	s.ns = ns
	s.target = "bmv2"
	s.switchIP = "192.0.2.1"
	s.engineFlags = []string{"--engine", "packet", "--interface", "end3"}
	s.sendUDP = func(dstPort int) {
		_, err := sender.WriteToUDP(make([]byte, 20), &net.UDPAddr{IP: net.IPv4(203, 0, 113, 2), Port: dstPort})
		check(s.T, err)
		time.Sleep(20 * time.Millisecond) // BMv2 drops what comes faster than it works
	}
	s.writeConfig(forwarding)
}
