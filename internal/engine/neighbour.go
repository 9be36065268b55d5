package engine

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/ringtap/ringtap/roce"
)

// A state and a flag from linux/neighbour.h. Together they mark an entry as a collector's,
// so that the next collector takes over, and later removes, one that a killed collector left.
const (
	neighbourPermanent = 0x80
	neighbourExternal  = 0x10
)

// neighbours keeps an entry for each switch that has a stream, since a switch answers no ARP.
type neighbours struct {
	mu   sync.Mutex
	held []*netlink.Neigh // one for each stream
}

// NeighbourNeed says whether the kernel can already find the MAC for a switch's address
// on an interface. If neither field is set, it needs a neighbour entry.
type NeighbourNeed struct {
	// Router is the next hop, if there is one. It answers for itself.
	Router netip.Addr
	// Static is the MAC of a permanent entry that an operator made, or nil.
	Static net.HardwareAddr
}

// FindNeighbour looks up the route to addr, which must leave by ifc.
func FindNeighbour(ifc *net.Interface, addr netip.Addr) (need NeighbourNeed, err error) {
	if !addr.IsLinkLocalUnicast() {
		routes, err := netlink.RouteGet(addr.AsSlice())
		if err != nil || len(routes) == 0 || routes[0].LinkIndex != ifc.Index {
			remedy := fmt.Sprintf("give the switch an ip on that subnet, or run `ip route add %v dev %s`", addr, ifc.Name)
			return need, fmt.Errorf("the route to the switch's address %v does not leave by %s: %s", addr, ifc.Name, remedy)
		}
		need.Router, _ = netip.AddrFromSlice(routes[0].Gw)
	}
	entries, _ := netlink.NeighList(ifc.Index, 0) // if this fails, so does installing an entry, which reports it
	for _, e := range entries {
		byOperator := e.State == neighbourPermanent && e.Flags&neighbourExternal == 0
		if byOperator && e.IP.Equal(addr.AsSlice()) {
			need.Static = e.HardwareAddr
		}
	}
	return need, nil
}

// NeighbourRemedy says how to get an entry that this process may not install.
func NeighbourRemedy(ifc string, addr, mac any) string {
	return fmt.Sprintf("grant CAP_NET_ADMIN, or run `ip neighbour replace %v lladdr %v dev %s`", addr, mac, ifc)
}

// hold makes the kernel know the peer's MAC until release is called.
func (n *neighbours) hold(ifc *net.Interface, peer Peer) (release func() error, err error) {
	nothing := func() error { return nil }
	if peer.Form == roce.V1 {
		return nothing, nil // the GID holds the MAC
	}
	need, err := FindNeighbour(ifc, peer.Addr)
	switch {
	case err != nil:
		return nothing, err
	case need.Router.IsValid(), slices.Equal(need.Static, peer.MAC[:]):
		return nothing, nil
	case need.Static != nil:
		conflict := fmt.Sprintf("a neighbour entry gives %v the MAC %v, and the switch has %v", peer.Addr, need.Static, peer.MAC)
		return nothing, fmt.Errorf("%s: run `ip neighbour delete %v dev %s`", conflict, peer.Addr, ifc.Name)
	}

	entry := &netlink.Neigh{
		LinkIndex:    ifc.Index,
		IP:           peer.Addr.AsSlice(),
		HardwareAddr: peer.MAC[:],
		State:        neighbourPermanent,
		Flags:        neighbourExternal,
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := netlink.NeighSet(entry); err != nil {
		remedy := NeighbourRemedy(ifc.Name, peer.Addr, peer.MAC)
		return nothing, fmt.Errorf("cannot add a neighbour entry for the switch (%w): %s", err, remedy)
	}
	n.held = append(n.held, entry)
	return func() error { return n.release(entry) }, nil
}

// release removes an entry from the kernel, unless another stream holds it too.
func (n *neighbours) release(entry *netlink.Neigh) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held = slices.DeleteFunc(n.held, func(e *netlink.Neigh) bool { return e == entry })
	sameSwitch := func(e *netlink.Neigh) bool { return e.LinkIndex == entry.LinkIndex && e.IP.Equal(entry.IP) }
	if slices.ContainsFunc(n.held, sameSwitch) {
		return nil
	}
	err := netlink.NeighDel(entry)
	alreadyGone := errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENODEV)
	if err != nil && !alreadyGone {
		return fmt.Errorf("cannot remove the neighbour entry of %v: %w", entry.IP, err)
	}
	return nil
}

// restore installs the entries again. Setting an interface down removes even permanent ones.
func (n *neighbours) restore() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, entry := range n.held {
		_ = netlink.NeighSet(entry) // an interface that has gone fails its streams anyway
	}
}
