package lab

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/engine/afpacket"
)

// VethAddr is the address that frames on a Veth go to.
var VethAddr = netip.MustParseAddr("192.0.2.2")

// Veth is a pair of interfaces in an isolated process.
type Veth struct {
	Near, Far *net.Interface
	device    netlink.Link
}

// NewVeth makes the interfaces NAME-near and NAME-far. They send nothing of their own.
func NewVeth(name string) (*Veth, error) {
	if !Isolated() {
		return nil, errors.New("a veth pair is made only in a namespace of the lab's own")
	}
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0) // without IPv6 there is nothing to silence
	near, far := name+"-near", name+"-far"
	v := &Veth{device: &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: near, TxQLen: -1}, PeerName: far, PeerTxQLen: -1}}
	err := netlink.LinkAdd(v.device)
	for _, name := range []string{"lo", near, far} {
		err = errors.Join(err, netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a veth pair (%w): run `modprobe veth`, or use the udp link", err)
	}
	v.Near, err = net.InterfaceByName(near)
	if err != nil {
		return nil, err
	}
	v.Far, err = net.InterfaceByName(far)
	return v, err
}

// GiveAddress gives the far end VethAddr, so that its frames reach a socket.
func (v *Veth) GiveAddress() error {
	far := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: v.Far.Index}}
	address := &net.IPNet{IP: VethAddr.AsSlice(), Mask: net.CIDRMask(24, 32)}
	return netlink.AddrAdd(far, &netlink.Addr{IPNet: address})
}

// Close removes the pair.
func (v *Veth) Close() error { return netlink.LinkDel(v.device) }

// Sender returns a socket that sends from the near end.
func (v *Veth) Sender() (*afpacket.Socket, error) { return afpacket.Open(v.Near, afpacket.Options{}) }

// Engine starts an engine of a kind on the far end.
func (v *Veth) Engine(kind string) (engine.Engine, error) {
	eng, _, err := engine.Start(engine.Options{
		Kind: kind, Interface: v.Far.Name, Addr: netip.AddrPortFrom(VethAddr, 0), Log: slog.New(slog.DiscardHandler),
	})
	return eng, err
}
