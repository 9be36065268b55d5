package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// The IP protocols whose headers a record holds.
const (
	ProtoICMP   = 1
	ProtoTCP    = 6
	ProtoUDP    = 17
	ProtoICMPv6 = 58
)

var protoNames = [256]string{
	ProtoICMP: "icmp", 2: "igmp", ProtoTCP: "tcp", ProtoUDP: "udp", 47: "gre", 50: "esp", 51: "ah",
	ProtoICMPv6: "icmp6", 89: "ospf", 103: "pim", 112: "vrrp", 132: "sctp",
}

// ProtoName returns an IP protocol's name, or its number if it has no usual one.
func ProtoName(proto uint8) string {
	if name := protoNames[proto]; name != "" {
		return name
	}
	return strconv.Itoa(int(proto))
}

// ParseProto reads an IP protocol's name or number.
func ParseProto(s string) (uint8, error) {
	name := strings.ToLower(s)
	if name == "icmpv6" || name == "ipv6-icmp" {
		return ProtoICMPv6, nil
	}
	for proto, known := range protoNames {
		if known == name && name != "" {
			return uint8(proto), nil
		}
	}
	n, err := strconv.ParseUint(name, 10, 8)
	if err != nil {
		return 0, fmt.Errorf("%q is not a protocol: use tcp, udp, icmp, icmp6 or a number up to 255", s)
	}
	return uint8(n), nil
}
