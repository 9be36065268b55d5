package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

	"golang.org/x/net/ipv4"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/engine/probe"
	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// Receive is the process of a peer that is part of this program: udp-socket, probe,
// or a collector with an engine. It runs until ctx ends.
func Receive(ctx context.Context, kind, interfaceName string) error {
	if !lab.Isolated() {
		return errors.New("this is a part of `bench peers`: run that")
	}
	switch kind {
	case "udp-socket":
		return receiveUDP(ctx)
	case "probe":
		return receiveAsProbe(ctx, interfaceName)
	}
	far, err := net.InterfaceByName(interfaceName)
	if err != nil {
		return err
	}
	eng, err := (&lab.Veth{Far: far}).Engine(kind)
	if err != nil {
		return err
	}
	c, err := collector.Start(collector.Config{}, eng)
	if err != nil {
		return err
	}
	address, stop, err := demo.Serve(service.New(c).Register)
	if err != nil {
		return err
	}
	fmt.Println("ready", address)
	<-ctx.Done()
	stop()
	fmt.Println("received", report.NewStatus(service.New(c).Status(0)).Totals().Collected)
	return errors.Join(c.Close(), eng.Close())
}

func receiveUDP(ctx context.Context) error {
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(lab.VethAddr, roce.UDPPort)))
	if err != nil {
		return err
	}
	engine.TuneUDP(conn)
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // ends the loop
	socket, messages, received := ipv4.NewPacketConn(conn), make([]ipv4.Message, 256), 0
	for i := range messages {
		messages[i].Buffers = [][]byte{make([]byte, 256)}
	}
	fmt.Println("ready")
	for ctx.Err() == nil {
		n, _ := socket.ReadBatch(messages, 0) // recvmmsg
		received += max(n, 0)
	}
	fmt.Println("received", received)
	return nil
}

// discard counts a probe's records, in the place of an RDMA NIC.
type discard struct{ records atomic.Int64 }

func (*discard) Streams([]probe.Ticket) {}
func (*discard) Connected(uint32) bool  { return true }
func (d *discard) Write(_ uint32, records []byte) {
	d.records.Add(int64(len(records) / store.RecordSize))
}

func receiveAsProbe(ctx context.Context, interfaceName string) error {
	sw, err := softswitch.NewHost([]softswitch.Attachment{{Port: 1, Interface: interfaceName, Probe: true}}, func(error) {})
	if err != nil {
		return err
	}
	sink := new(discard)
	sw.SendDirect(sink, []netip.AddrPort{netip.AddrPortFrom(lab.VethAddr.Next(), 1)})
	rig, err := demo.StartRig(ctx, demo.RigOptions{
		Name: "probe", Switch: sw.Switch, Link: new(lab.DMALink), Form: roce.V2IPv4, Transport: roce.UC, Collector: collector.Config{RingSize: store.MinRingSize},
	})
	if err == nil {
		err = rig.Close() // the switch keeps its entries, and the controller's and collector's time is not the probe's
	}
	if err == nil {
		fmt.Println("ready")
		<-ctx.Done()
		fmt.Println("received", sink.records.Load())
	}
	return errors.Join(err, sw.Close())
}
