package smc

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// From linux/smc_diag.h.
const (
	modeSMCR     = 0
	modeFallback = 1
	modeSMCD     = 2

	diagMessageSize = 64
	attrFallback    = 5
)

// ends identifies a socket.
type ends struct {
	localPort uint16
	remote    netip.AddrPort
}

// socket is what the kernel says of one.
type socket struct {
	mode               uint8
	reason, peerReason uint32
}

// parseSocket reads a struct smc_diag_msg and its attributes.
func parseSocket(message []byte) (e ends, s socket, ok bool) {
	if len(message) < diagMessageSize {
		return e, s, false
	}
	be := binary.BigEndian
	native := binary.NativeEndian
	addr := netip.AddrFrom16([16]byte(message[24:]))
	if [12]byte(message[28:]) == [12]byte{} { // the message does not give the family
		addr = netip.AddrFrom4([4]byte(message[24:]))
	}
	e.localPort = be.Uint16(message[4:])
	e.remote = netip.AddrPortFrom(addr.Unmap(), be.Uint16(message[6:]))
	s.mode = message[2]

	for rest := message[diagMessageSize:]; len(rest) >= 4; {
		size := int(native.Uint16(rest))
		if size < 4 || size > len(rest) {
			break
		}
		if native.Uint16(rest[2:]) == attrFallback && size >= 12 {
			s.reason = native.Uint32(rest[4:])
			s.peerReason = native.Uint32(rest[8:])
		}
		rest = rest[min((size+3)&^3, len(rest)):]
	}
	return e, s, true
}

const peerDeclined = 0x05000000

// reasons words the kernel's decline codes. Where their low half is not listed, the high half serves.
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

func (s socket) explain() string {
	code := s.reason
	who := ""
	if code == peerDeclined {
		code = s.peerReason
		who = "the peer declined, since "
	}
	for _, known := range []uint32{code, code &^ 0xffff} {
		if words := reasons[known]; words != "" {
			return fmt.Sprintf("%s%s (%#08x)", who, words, code)
		}
	}
	return fmt.Sprintf("%sthe kernel gives reason %#08x", who, code)
}
