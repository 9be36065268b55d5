package softswitch

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

func TestAStreamWhoseSourcePortIsTakenStillFlows(t *testing.T) {
	for form, loopback := range map[roce.Form]string{roce.V2IPv4: "127.0.0.1", roce.V2IPv6: "::1"} {
		t.Run(form.String(), func(t *testing.T) { testTakenPort(t, form, netip.MustParseAddr(loopback)) })
	}
}

func testTakenPort(t *testing.T, form roce.Form, loopback netip.Addr) {
	const count = 10
	anyPort := netip.AddrPortFrom(loopback, 0)
	other, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(anyPort))
	testkit.Need(t, err)
	defer func() { testkit.Check(t, other.Close()) }()
	taken := netip.MustParseAddrPort(other.LocalAddr().String())

	collector, err := engine.ListenUDP(anyPort, nil)
	testkit.Check(t, err)
	defer func() { testkit.Check(t, collector.Close()) }()
	ring := make([]byte, count*store.RecordSize)
	qp, err := collector.Open(engine.Peer{Form: form, Transport: roce.RC, Addr: loopback}, engine.Region{Bytes: ring})
	testkit.Check(t, err)

	to := qp.Endpoint()
	path := roce.Path{Form: form, Src: loopback, Dst: loopback, SrcPort: taken.Port()}
	var frames [][]byte
	var want []byte
	for n := range count {
		record := bytes.Repeat([]byte{byte(n + 1)}, store.RecordSize)
		write := roce.Write{Transport: roce.RC, DestQP: to.QP, PSN: to.FirstPSN.Add(n), RKey: to.RKey, VA: to.VA + uint64(len(want))}
		frames = append(frames, path.AppendWrite(nil, write, record))
		want = append(want, record...)
	}
	damaged := bytes.Clone(frames[0])
	damaged[len(damaged)-9] ^= 1

	var replies atomic.Int32
	var reports []error
	port := UDPPort{To: collector.Addr().Port()}
	port.Reply = func([]byte) { replies.Add(1) }
	port.Failed = func(err error) { reports = append(reports, err) }
	defer port.Close()
	port.Send([][]byte{damaged, frames[1]}) // the second is out of sequence, and gets a NAK
	port.Send(frames[:1])
	port.Send(frames[1:])

	testkit.Eventually(t, func() error {
		if collector.Frames() != count+2 || replies.Load() != 1 {
			return fmt.Errorf("%d frames and %d replies came; %v", collector.Frames(), replies.Load(), reports)
		}
		return nil
	})
	causes, _ := qp.Causes()
	if !bytes.Equal(ring, want) || causes != (engine.Causes{BadICRC: 1, Refused: 1}) {
		t.Errorf("the ring differs, or the causes do: %+v", causes)
	}
	if len(reports) != 1 || !errors.Is(reports[0], ErrPortTaken) {
		t.Errorf("the reports are %v", reports)
	}
}
