package field

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/store"
)

const ethernetSize, tagSize = 14, 4

// IPLength returns the bytes of a record's IP packet. Segmentation offload can
// leave the header's length at 0, and then it is worked out from the frame's.
func IPLength(r *store.Record) int {
	ip := r.IPHeader()
	if r.IsIPv6() {
		payload := int(binary.BigEndian.Uint16(ip[4:]))
		if payload > 0 || r.TransportHeader() == nil {
			return len(ip) + payload
		}
	} else {
		total := int(binary.BigEndian.Uint16(ip[2:]))
		if total > 0 {
			return total
		}
	}

	beforeIP := ethernetSize
	_, tagged := r.VLAN()
	if tagged {
		beforeIP += tagSize
	}
	return max(r.FrameLen()-beforeIP, 0)
}

// PayloadLength returns the bytes that followed the transport header in a record's packet, if it has that header.
func PayloadLength(r *store.Record) (length int, known bool) {
	header := r.TransportHeader()
	size := len(header)
	if r.TCP() != nil {
		size = max(int(header[12]>>4)*4, size) // a record may lack the last options
	}
	return max(IPLength(r)-r.TransportOffset()-size, 0), header != nil
}
