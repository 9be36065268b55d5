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
	interfaces, _ := netlink.LinkList() // without the list, none is found
	for _, candidate := range interfaces {
		vlan, ok := candidate.(*netlink.Vlan)
		if !ok || vlan.VlanId != int(id) {
			continue
		}
		if vlan.ParentIndex == p.Index || vlan.Index == p.Index {
			ifc, err := net.InterfaceByIndex(vlan.Index)
			return Port{Interface: ifc, Addr: p.Addr}, err
		}
	}
	command := fmt.Sprintf("ip link add link %s name vlan%d up type vlan id %d", p.Name, id, id)
	return p, fmt.Errorf("%s has no interface for VLAN %d: run `%s`, and give it an address", p.Name, id, command)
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

	wantV2 := peer.Form != roce.V1
	hasVersion := false
	for _, gid := range device.GIDs() {
		if gid.V2 != wantV2 {
			continue
		}
		if gid.Addr == addr && gid.Interface == port.Index {
			return gid, port, nil
		}
		hasVersion = true
	}

	if !hasVersion {
		other := "v2"
		if wantV2 {
			other = "v1"
		}
		remedy := fmt.Sprintf("set `roce: %s` in the switch's telemetry", other)
		return rdma.GID{}, port, fmt.Errorf("%s has no GID for RoCE %v: %s", device.Name(), peer.Form, remedy)
	}
	remedy := fmt.Sprintf("run `ip address add %v/LENGTH dev %s` and `ip link set %s up`", addr, port.Name, port.Name)
	return rdma.GID{}, port, fmt.Errorf("%s has no GID for %v: %s", device.Name(), addr, remedy)
}
