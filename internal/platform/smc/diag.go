package smc

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
)

// From linux/smc_diag.h.
const (
	modeSMCR     = 0
	modeFallback = 1
	modeSMCD     = 2

	attrFallback = 5
)

// The layout of struct smc_diag_msg. Ports and addresses are big-endian.
const (
	offMode         = 2
	offLocalPort    = 4
	offRemotePort   = 6
	offRemoteAddr   = 24
	diagMessageSize = 64
)

// The layout of a netlink attribute, and of the value of attrFallback. Both are in the host's byte order.
const (
	offAttrType    = 2
	attrHeaderSize = 4
	attrAlignment  = 4

	offPeerReason = 4
	fallbackSize  = 8
)

// ends identifies a socket by the two ends of its connection.
type ends struct {
	localPort uint16
	remote    netip.AddrPort
}

// socket is the state of an SMC socket. The reasons say why it fell back to TCP.
type socket struct {
	mode               uint8
	reason, peerReason uint32
}

// parseSocket reads a struct smc_diag_msg and its attributes.
func parseSocket(message []byte) (e ends, s socket, ok bool) {
	if len(message) < diagMessageSize {
		return e, s, false
	}
	e.localPort = binary.BigEndian.Uint16(message[offLocalPort:])
	remotePort := binary.BigEndian.Uint16(message[offRemotePort:])
	e.remote = netip.AddrPortFrom(parseAddr([16]byte(message[offRemoteAddr:])), remotePort)
	s.mode = message[offMode]

	fallback := findAttribute(message[diagMessageSize:], attrFallback)
	if len(fallback) >= fallbackSize {
		s.reason = binary.NativeEndian.Uint32(fallback)
		s.peerReason = binary.NativeEndian.Uint32(fallback[offPeerReason:])
	}
	return e, s, true
}

// parseAddr takes an address for IPv4 if all but its first 4 bytes are zero, since the message does not give the family.
func parseAddr(b [16]byte) netip.Addr {
	if [12]byte(b[4:]) == [12]byte{} {
		return netip.AddrFrom4([4]byte(b[:4]))
	}
	return netip.AddrFrom16(b).Unmap()
}

// findAttribute returns the value of the netlink attribute of a type, or nil.
func findAttribute(attributes []byte, attrType uint16) []byte {
	for len(attributes) >= attrHeaderSize {
		size := int(binary.NativeEndian.Uint16(attributes))
		if size < attrHeaderSize || size > len(attributes) {
			return nil
		}
		if binary.NativeEndian.Uint16(attributes[offAttrType:]) == attrType {
			return attributes[attrHeaderSize:size]
		}
		padded := (size + attrAlignment - 1) / attrAlignment * attrAlignment
		attributes = attributes[min(padded, len(attributes)):]
	}
	return nil
}

const (
	// peerDeclined is the code that says to look at the peer's code.
	peerDeclined = 0x05000000

	// classMask keeps the high half of a code, which is its class. The low half gives detail.
	classMask = 0xffff0000
)

// reasons explains the kernel's decline codes. A code that is not listed takes the text of its class.
var reasons = map[uint32]string{
	0x01010000: "there is too little memory",
	0x02010000: "the RDMA link was not confirmed in time: check that RoCE passes between the hosts",
	0x02020000: "a second RDMA link was not added in time",
	0x03010000: "the peer does not offer SMC: give --smc at both ends",
	0x03020000: "the connection uses IPsec",
	0x03030000: "no RDMA device or EID suits both hosts: compare `collector doctor --smc` on each",
	0x03030008: "the peer has no EID: run `collector doctor --set-eid NAME` on both hosts",
	0x03040000: "the hosts have no kind of SMC in common",
	0x03060000: "a socket option rules SMC out",
	0x03070000: "the hosts are on different subnets, and share no EID",
	0x03080000: "the VLAN cannot be found",
	0x030a0000: "the link group has no active link",
	0x030c0000: "the hosts' versions of SMC differ",
	0x030e0000: "the RDMA device has no route to the peer",
	0x09990000: "the kernel could not set up the RDMA link",
}

// explain says why the socket fell back to TCP.
func (s socket) explain() string {
	code := s.reason
	who := ""
	if code == peerDeclined {
		code = s.peerReason
		who = "the peer declined, since "
	}
	text := cmp.Or(reasons[code], reasons[code&classMask])
	if text == "" {
		return fmt.Sprintf("%sthe kernel gives reason %#08x", who, code)
	}
	return fmt.Sprintf("%s%s (%#08x)", who, text, code)
}
