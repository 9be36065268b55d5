package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/lab"
	"github.com/ringtap/ringtap/internal/report"
	"github.com/ringtap/ringtap/roce"
)

// Receive is the process of a peer that is part of this program: udp-socket, or
// a collector with an engine. It runs until ctx ends.
func Receive(ctx context.Context, kind, interfaceName string) error {
	if !lab.Isolated() {
		return errors.New("this is a part of `bench peers`: run that")
	}
	if kind == "udp-socket" {
		return receiveUDP(ctx)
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
	address, stop, err := lab.Serve(c.Register)
	if err != nil {
		return err
	}
	fmt.Println("ready", address)
	<-ctx.Done()
	stop()
	fmt.Println("received", report.NewStatus(c.Status(0)).Totals().Collected)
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
