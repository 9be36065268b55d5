package query

import (
	"bytes"
	"cmp"
	"net/netip"

	"github.com/ringtap/ringtap/store"
)

// FlowKey is one direction of a flow, as one switch saw it.
type FlowKey struct {
	src, dst         [16]byte // IPv4 is in the first four
	SrcPort, DstPort uint16
	switchID         uint16
	vlan             uint16
	Proto            uint8
	kind             uint8 // kindIPv6, kindPorts and kindTagged
}

const kindIPv6, kindPorts, kindTagged = 1, 2, 4

// flowKeyOf returns the key of a record's flow.
func flowKeyOf(r *store.Record, switchID uint16) FlowKey {
	k := keyOf(r, switchID)
	tci, tagged := r.VLAN()
	if tagged {
		k.vlan = tci & 0xfff
		k.kind |= kindTagged
	}
	return k
}

// keyOf leaves out the VLAN, in which the two directions of a connection may differ.
func keyOf(r *store.Record, switchID uint16) (k FlowKey) {
	k.switchID = switchID
	k.Proto = r.Proto()
	ip := r.IPHeader()
	if r.IsIPv6() {
		k.src = [16]byte(ip[8:])
		k.dst = [16]byte(ip[24:])
		k.kind = kindIPv6
	} else {
		*(*[4]byte)(k.src[:]) = [4]byte(ip[12:])
		*(*[4]byte)(k.dst[:]) = [4]byte(ip[16:])
	}
	srcPort, dstPort, hasPorts := r.Ports()
	if hasPorts {
		k.SrcPort, k.DstPort = srcPort, dstPort
		k.kind |= kindPorts
	}
	return k
}

// putLowerEndFirst gives both directions of a flow one key.
func (k *FlowKey) putLowerEndFirst() {
	order := cmp.Or(bytes.Compare(k.src[:], k.dst[:]), cmp.Compare(k.SrcPort, k.DstPort))
	if order > 0 {
		k.src, k.dst = k.dst, k.src
		k.SrcPort, k.DstPort = k.DstPort, k.SrcPort
	}
}

func (k *FlowKey) addr(b [16]byte) netip.Addr {
	if k.kind&kindIPv6 != 0 {
		return netip.AddrFrom16(b)
	}
	return netip.AddrFrom4([4]byte(b[:]))
}

// Src returns the sender's address.
func (k *FlowKey) Src() netip.Addr { return k.addr(k.src) }

// Dst returns the receiver's address.
func (k *FlowKey) Dst() netip.Addr { return k.addr(k.dst) }

// SetAddresses replaces the addresses with others of the same version.
func (k *FlowKey) SetAddresses(src, dst netip.Addr) {
	copy(k.src[:], src.AsSlice())
	copy(k.dst[:], dst.AsSlice())
}

// VLAN returns the id in the outer tag, if there is one.
func (k *FlowKey) VLAN() (id uint16, tagged bool) { return k.vlan, k.kind&kindTagged != 0 }

// HasPorts is true for TCP and UDP. A later fragment has no transport header, so it is false for those.
func (k *FlowKey) HasPorts() bool { return k.kind&kindPorts != 0 }
