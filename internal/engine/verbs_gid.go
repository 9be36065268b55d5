package engine

import (
	"fmt"
	"net"

	"github.com/vishvananda/netlink"

	"github.com/ringtap/ringtap/internal/engine/rdma"
	"github.com/ringtap/ringtap/roce"
)

// onVLAN returns the port's interface for a VLAN: itself, or one on top of it.
func (p Port) onVLAN(id uint16) (Port, error) {
	if id == 0 {
		return p, nil
	}
	links, _ := netlink.LinkList() // without the list, none is found
	for _, link := range links {
		if vlan, ok := link.(*netlink.Vlan); ok && vlan.VlanId == int(id) && (vlan.ParentIndex == p.Index || vlan.Index == p.Index) {
			ifc, err := net.InterfaceByIndex(vlan.Index)
			return Port{Interface: ifc, Addr: p.Addr}, err
		}
	}
	return p, fmt.Errorf("%s has no interface for VLAN %d: run `ip link add link %[1]s name vlan%[2]d up type vlan id %[2]d`, and give it an address", p.Name, id)
}

// FindGID returns the GID that peer should send to, and the interface that has it.
// The table differs from host to host and changes, so it is searched each time.
func FindGID(device *rdma.Device, port Port, peer Peer) (rdma.GID, Port, error) {
	port, err := port.onVLAN(peer.VLAN)
	if err != nil {
		return rdma.GID{}, port, err
	}
	addr, err := port.AddrFor(peer)
	if err != nil {
		return rdma.GID{}, port, err
	}
	wantV2, hasVersion := peer.Form != roce.V1, false
	for _, gid := range device.GIDs() {
		if gid.V2 == wantV2 && gid.Addr == addr && gid.Interface == port.Index {
			return gid, port, nil
		}
		hasVersion = hasVersion || gid.V2 == wantV2
	}
	if !hasVersion {
		other := map[bool]string{true: "v1", false: "v2"}[wantV2]
		return rdma.GID{}, port, fmt.Errorf("%s has no GID for RoCE %v: set `roce: %s` in the switch's telemetry", device.Name(), peer.Form, other)
	}
	return rdma.GID{}, port, fmt.Errorf("%s has no GID for %v: run `ip address add %[2]v/LENGTH dev %[3]s` and `ip link set %[3]s up`", device.Name(), addr, port.Name)
}
