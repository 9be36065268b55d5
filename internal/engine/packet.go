package engine

import (
	"errors"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/net/bpf"

	"github.com/ringtap/ringtap/internal/engine/afpacket"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/roce"
)

const packetRingSize = 32 << 20 // the bytes of the socket's receive ring

// roceFilter passes RoCE v1, and UDP to port 4791 over IPv4 or IPv6.
var roceFilter = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 12, Size: 2},              // the EtherType
	bpf.JumpIf{Val: roce.EtherTypeV1, SkipTrue: 11}, // to pass

	bpf.JumpIf{Val: 0x0800, SkipFalse: 5},  // if not IPv4, to IPv6
	bpf.LoadAbsolute{Off: 14 + 9, Size: 1}, // the protocol
	bpf.JumpIf{Val: 17, SkipFalse: 9},      // if not UDP, to drop
	bpf.LoadMemShift{Off: 14},              // the IP header's length
	bpf.LoadIndirect{Off: 14 + 2, Size: 2}, // the destination port
	bpf.Jump{Skip: 4},                      // to the port's test

	bpf.JumpIf{Val: 0x86dd, SkipFalse: 5},       // if not IPv6, to drop
	bpf.LoadAbsolute{Off: 14 + 6, Size: 1},      // the next header
	bpf.JumpIf{Val: 17, SkipFalse: 3},           // if not UDP, to drop
	bpf.LoadAbsolute{Off: 14 + 40 + 2, Size: 2}, // the destination port

	bpf.JumpIf{Val: roce.UDPPort, SkipFalse: 1},
	bpf.RetConstant{Val: 1 << 16}, // pass
	bpf.RetConstant{Val: 0},       // drop
}

// Packet is the software responder behind a packet socket's TPACKET_V3 ring.
// It takes every form of RoCE, on any Ethernet interface.
type Packet struct {
	responder Responder
	port      Port
	socket    *afpacket.Socket

	mu    sync.Mutex
	sinks map[netip.Addr]*net.UDPConn
}

// ListenPacket starts an engine on port. It needs CAP_NET_RAW.
func ListenPacket(port Port, cpus host.CPUs) (*Packet, error) {
	socket, err := afpacket.Open(port.Interface, afpacket.Options{RingSize: packetRingSize, Filter: roceFilter, FewerWakeUps: true})
	if err != nil {
		return nil, err
	}
	p := &Packet{port: port, socket: socket, sinks: map[netip.Addr]*net.UDPConn{}}
	receiver := p.responder.NewReceiver(replyBy(socket))
	go func() {
		cpus.Pin(0)
		socket.Receive(func(b *afpacket.Batch) { receiver.Handle(b.Frames) })
	}()
	return p, nil
}

// replyBy returns a function that sends one frame on socket, with no allocation.
func replyBy(socket *afpacket.Socket) func(frame []byte) {
	var one [1][]byte
	return func(frame []byte) {
		one[0] = frame
		socket.Send(one[:])
	}
}

// Open implements Engine.
func (p *Packet) Open(peer Peer, region Region) (QueuePair, error) {
	addr, err := p.port.AddrFor(peer)
	if err != nil {
		return nil, err
	}
	if peer.Form != roce.V1 {
		p.sink(addr)
	}
	return p.responder.Open(peer, region.Bytes, p.port.MAC(), addr)
}

// sink gives the kernel's own copy of each frame a socket to be dropped at, so
// that it does not answer "port unreachable". The engine works without one.
func (p *Packet) sink(addr netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sinks[addr] != nil {
		return
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, roce.UDPPort)))
	if err != nil {
		return
	}
	p.sinks[addr] = conn
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	dropAll := []bpf.Instruction{bpf.RetConstant{Val: 0}}
	_ = raw.Control(func(fd uintptr) { _ = afpacket.AttachFilter(int(fd), dropAll) })
}

// Notify implements Notifier.
func (p *Packet) Notify(written func(int)) { p.responder.notify.Store(&written) }

// Flush implements Engine.
func (p *Packet) Flush() { p.socket.Flush() }

// Device implements Engine.
func (p *Packet) Device() Device {
	counters := p.responder.Counters()
	counters["socket_dropped"] = p.socket.Dropped()
	return Device{Engine: "packet", Name: p.port.Name, Counters: counters}
}

// Close implements Engine.
func (p *Packet) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.socket.Close()
	for _, conn := range p.sinks {
		err = errors.Join(err, conn.Close())
	}
	clear(p.sinks)
	return err
}
