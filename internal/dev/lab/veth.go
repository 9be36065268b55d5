package lab

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/engine/afpacket"
)

// isolatedMark is in the environment of a process that Isolate started.
const isolatedMark = "RINGTAP_ISOLATED"

// Isolated reports whether this process has a network namespace of its own.
func Isolated() bool { return os.Getenv(isolatedMark) != "" }

// VethAddr is the address that frames on a Veth go to.
var VethAddr = netip.MustParseAddr("192.0.2.2")

// Veth is a pair of interfaces in an isolated process.
type Veth struct {
	Near, Far *net.Interface
	link      netlink.Link
}

// NewVeth makes the interfaces NAME-near and NAME-far. They send nothing of their own.
func NewVeth(name string) (*Veth, error) {
	if !Isolated() {
		return nil, errors.New("a veth pair is made only in a namespace of the lab's own")
	}
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0) // without IPv6 there is nothing to silence
	v := &Veth{link: &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name + "-near", TxQLen: -1}, PeerName: name + "-far", PeerTxQLen: -1}}
	err := netlink.LinkAdd(v.link)
	for _, name := range []string{"lo", name + "-near", name + "-far"} {
		err = errors.Join(err, netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a veth pair (%w): run `modprobe veth`, or use the udp link", err)
	}
	if v.Near, err = net.InterfaceByName(name + "-near"); err == nil {
		v.Far, err = net.InterfaceByName(name + "-far")
	}
	return v, err
}

// GiveAddress gives the far end VethAddr, so that its frames reach a socket.
func (v *Veth) GiveAddress() error {
	return netlink.AddrAdd(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: v.Far.Index}}, &netlink.Addr{IPNet: &net.IPNet{IP: VethAddr.AsSlice(), Mask: net.CIDRMask(24, 32)}})
}

// Close removes the pair.
func (v *Veth) Close() error { return netlink.LinkDel(v.link) }

// Sender returns a socket that sends from the near end.
func (v *Veth) Sender() (*afpacket.Socket, error) { return afpacket.Open(v.Near, afpacket.Options{}) }

// Engine starts an engine of a kind on the far end.
func (v *Veth) Engine(kind string) (engine.Engine, error) {
	eng, _, err := engine.Start(engine.Options{Kind: kind, Interface: v.Far.Name, Addr: netip.AddrPortFrom(VethAddr, 0), Log: slog.New(slog.DiscardHandler)})
	return eng, err
}

// VethLink carries frames through the kernel, from a packet socket to an engine.
type VethLink struct {
	// Engine is packet, xdp or auto.
	Engine string

	veth   *Veth
	sender *afpacket.Socket
}

// Connect implements demo.Link. Nothing comes back.
func (l *VethLink) Connect(t *config.Telemetry, _ func([]byte)) (eng engine.Engine, err error) {
	t.Addr = demo.DocumentationAddr(t)
	if l.veth, err = NewVeth("link"); err != nil {
		return nil, err
	}
	if l.sender, err = l.veth.Sender(); err == nil {
		eng, err = l.veth.Engine(l.Engine)
	}
	if err != nil {
		l.Close()
	}
	return eng, err
}

// Send implements demo.Link.
func (l *VethLink) Send(frames [][]byte) { l.sender.Send(frames) }

// Close implements demo.Link. What it cannot release goes with the namespace.
func (l *VethLink) Close() {
	if l.sender != nil {
		_ = l.sender.Close()
	}
	_ = l.veth.Close()
}
