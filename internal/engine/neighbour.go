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

// From linux/neighbour.h. Together they mark an entry as a collector's, so that
// one left by a collector that was killed is taken over and removed in the end.
const neighbourPermanent, neighbourExternal = 0x80, 0x10

// neighbours keeps an entry for each switch that has a stream, since a switch answers no ARP.
type neighbours struct {
	mu   sync.Mutex
	held []*netlink.Neigh // one for each stream
}

// NeighbourNeed says how the kernel stands to a switch's address on an interface.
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
			return need, fmt.Errorf("the route to the switch's address %v does not leave by %s: give the switch an ip on that subnet, or run `ip route add %[1]v dev %[2]s`", addr, ifc.Name)
		}
		need.Router, _ = netip.AddrFromSlice(routes[0].Gw)
	}
	entries, _ := netlink.NeighList(ifc.Index, 0) // without the list, installing finds out
	for _, e := range entries {
		if e.IP.Equal(addr.AsSlice()) && e.State == neighbourPermanent && e.Flags&neighbourExternal == 0 {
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
	case err != nil || need.Router.IsValid() || slices.Equal(need.Static, peer.MAC[:]):
		return nothing, err
	case need.Static != nil:
		return nothing, fmt.Errorf("a neighbour entry gives %v the MAC %v, and the switch has %v: run `ip neighbour delete %[1]v dev %[4]s`", peer.Addr, need.Static, peer.MAC, ifc.Name)
	}
	entry := &netlink.Neigh{LinkIndex: ifc.Index, IP: peer.Addr.AsSlice(), HardwareAddr: peer.MAC[:], State: neighbourPermanent, Flags: neighbourExternal}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := netlink.NeighSet(entry); err != nil {
		return nothing, fmt.Errorf("cannot add a neighbour entry for the switch (%w): %s", err, NeighbourRemedy(ifc.Name, peer.Addr, peer.MAC))
	}
	n.held = append(n.held, entry)
	return func() error { return n.release(entry) }, nil
}

func (n *neighbours) release(entry *netlink.Neigh) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held = slices.DeleteFunc(n.held, func(e *netlink.Neigh) bool { return e == entry })
	if slices.ContainsFunc(n.held, func(e *netlink.Neigh) bool { return e.LinkIndex == entry.LinkIndex && e.IP.Equal(entry.IP) }) {
		return nil
	}
	if err := netlink.NeighDel(entry); err != nil && !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ENODEV) {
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
