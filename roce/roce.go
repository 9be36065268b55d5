// Package roce builds and parses RoCE frames: v1, and v2 over IPv4 and IPv6,
// with or without VLAN tags.
//
// Headers are named byte slices with getters, so parsing copies nothing.
// Layouts follow the InfiniBand Architecture Specification, volume 1, chapter 9
// and annexes A16 (RoCE) and A17 (RoCE v2).
package roce

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/ringtap/ringtap/icrc"
)

// Form says which headers come before the BTH.
type Form = icrc.Form

// The forms of RoCE.
const (
	V1     = icrc.V1
	V2IPv4 = icrc.V2IPv4
	V2IPv6 = icrc.V2IPv6
)

// How RoCE is recognised on the wire.
const (
	EtherTypeV1 = 0x8915
	UDPPort     = 4791
)

const (
	etherTypeIPv4 = 0x0800
	etherTypeIPv6 = 0x86dd
	etherTypeVLAN = 0x8100
	etherTypeQinQ = 0x88a8
	etherTypeOldQ = 0x9100

	protoUDP = 17
	protoBTH = 0x1b // the GRH's next header

	ethernetSize = 14
	vlanSize     = 4
	ipv4Size     = 20
	ipv6Size     = 40 // and the GRH, which has the same layout
	udpSize      = 8
	bthSize      = 12
	rethSize     = 16
	aethSize     = 4
	icrcSize     = 4
)

// ParseForm reads v1, v2 or v2-ipv6, in any case.
func ParseForm(s string) (Form, error) {
	switch strings.ToLower(s) {
	case "v1", "1":
		return V1, nil
	case "v2", "2", "v2-ipv4":
		return V2IPv4, nil
	case "v2-ipv6":
		return V2IPv6, nil
	}
	return 0, fmt.Errorf("%q is no form of RoCE: use v1, v2 or v2-ipv6", s)
}

// MAC is an Ethernet address.
type MAC [6]byte

// String returns the address with colons, in lower case.
func (m MAC) String() string {
	return fmt.Sprintf("%02x:%02x:%02x:%02x:%02x:%02x", m[0], m[1], m[2], m[3], m[4], m[5])
}

// GID returns the link-local address (EUI-64) that RoCE v1 derives from m.
func (m MAC) GID() netip.Addr {
	return netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
}

// PSN is a packet sequence number. It has 24 bits and wraps.
type PSN uint32

const psnMask = 1<<24 - 1

// Add returns the PSN n after p, or before it if n is negative.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & psnMask }

// Sub returns how far p is ahead of q the short way round, from -2^23 to 2^23-1.
func (p PSN) Sub(q PSN) int { return int(int32(p-q) << 8 >> 8) }
