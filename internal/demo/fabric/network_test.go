package fabric

import (
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

func TestTrafficKeepsItsRateAndLeavesNothingBehind(t *testing.T) {
	const length = 5 * Period
	r := simulate(t, 2, func(f *Fabric) { f.advance(length) })
	rate := float64(r.truth.sent) / length.Seconds()
	if rate < 2000 || rate > 3200 {
		t.Errorf("the hosts sent %.0f packets a second", rate)
	}
	if len(r.network.receivers) > 200 || len(r.network.pending) > 2000 {
		t.Errorf("%d flows and %d events are left", len(r.network.receivers), len(r.network.pending))
	}
}

func TestOneSeedGivesTheSameTraffic(t *testing.T) {
	truthOf := func(seed uint64) truth {
		return simulate(t, seed, func(f *Fabric) { f.advance(3 * time.Second) }).truth
	}
	first := truthOf(3)
	equal(t, "the same seed", truthOf(3), first)
	equal(t, "another seed differs", truthOf(4) != first, true)
}

func TestFramesHaveTheRightChecksums(t *testing.T) {
	n, err := newNetwork(1, nil)
	testkit.Check(t, err)
	for _, client := range n.users {
		server := n.pickPeer(n.webServers, client)
		segment := packet{flow: newFlow(ipproto.TCP, client, server, portHTTPS), seq: 1 << 31, ack: 7, flags: ack, payload: 999}
		segment.extra = n.newEndpoint(segment.flow).options(0)
		datagram := packet{flow: newFlow(ipproto.UDP, client, server, portRsync), payload: 33}
		for _, p := range []packet{segment, datagram} {
			frame := make([]byte, p.length())
			copy(frame, p.encode(new([frameStart]byte)))
			parsed := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
			transport := parsed.TransportLayer().(interface {
				SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
			})
			testkit.Check(t, transport.SetNetworkLayerForChecksum(parsed.NetworkLayer()))
			err, wrong := parsed.VerifyChecksums()
			testkit.Check(t, err)
			equal(t, "wrong checksums", len(wrong), 0)
			equal(t, "payload", len(parsed.TransportLayer().LayerPayload()), p.payload)
		}
	}
}
