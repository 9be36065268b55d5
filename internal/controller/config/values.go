package config

import (
	"encoding/hex"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/roce"
)

// This file parses single values, in the various ways that people write them.

// multicastBit is in the first byte of a MAC address.
const multicastBit = 0x01

// readChecked reads text that must pass a check.
func readChecked(n conf.Node, check func(string) error) string {
	return conf.Parse(n, func(s string) (string, error) { return s, check(s) })
}

// oneOf returns a parser for one of some words. It ignores case, and reads a dash as an underscore.
func oneOf(kind string, choices ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		word := strings.ReplaceAll(strings.ToLower(s), "-", "_")
		if !slices.Contains(choices, word) {
			return "", unknown(kind, s, choices)
		}
		return word, nil
	}
}

// unknown returns the error for a word that is none of the choices.
func unknown(kind, word string, choices []string) error {
	if len(choices) == 0 {
		return fmt.Errorf("there is no %s %q: add it", kind, word)
	}
	return fmt.Errorf("there is no %s %q: %s", kind, word, conf.Suggest(word, choices))
}

// parseMAC reads a unicast address with colons, dashes, dots or nothing between its digits.
func parseMAC(s string) (mac roce.MAC, err error) {
	digits := strings.ReplaceAll(s, ".", "")
	octets := strings.FieldsFunc(s, func(r rune) bool { return r == ':' || r == '-' })
	if len(octets) == len(mac) {
		digits = ""
		for _, octet := range octets {
			if len(octet)%2 == 1 {
				digits += "0"
			}
			digits += octet
		}
	}
	b, err := hex.DecodeString(digits)
	if err != nil || len(b) != len(mac) {
		return mac, fmt.Errorf("%q is not a MAC address such as 02:00:00:00:00:01", s)
	}
	mac = roce.MAC(b)
	if mac[0]&multicastBit != 0 || mac == (roce.MAC{}) {
		return mac, fmt.Errorf("%v is not a unicast address: use one such as 02:00:00:00:00:01", mac)
	}
	return mac, nil
}

// parseHost reads one host's address. It ignores a prefix length after it, such as `ip address` prints.
func parseHost(s string) (netip.Addr, error) {
	prefix, err := parsePrefix(s)
	if err != nil {
		return netip.Addr{}, err
	}
	addr := prefix.Addr()
	if addr.IsUnspecified() || addr.IsMulticast() {
		return addr, fmt.Errorf("%v is not one host's address: use one such as 192.0.2.1", addr)
	}
	return addr, nil
}

// parsePrefix reads a prefix, or an address as the prefix that holds only it.
func parsePrefix(s string) (netip.Prefix, error) {
	addr, err := netip.ParseAddr(strings.Trim(s, "[]"))
	if err == nil {
		addr = addr.Unmap().WithZone("")
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, fmt.Errorf("%q is not an IP address or prefix such as 192.0.2.1 or 2001:db8::/32", s)
	}
	return prefix, nil
}

// parseVersion reads a version of IP, such as 4, v4 or IPv4.
func parseVersion(s string) (uint8, error) {
	switch strings.TrimLeft(strings.ToLower(s), "ipv") {
	case "4":
		return 4, nil
	case "6":
		return 6, nil
	}
	return 0, fmt.Errorf("%q is not a version of IP: use 4 or 6", s)
}

// rangeSeparators turns the other ways to write a range into the one with a dash.
var rangeSeparators = strings.NewReplacer("..", "-", ":", "-", "–", "-")

func parsePorts(s string) (PortRange, error) {
	first, last, isRange := strings.Cut(rangeSeparators.Replace(s), "-")
	if !isRange {
		last = first
	}
	low, lowErr := conf.ParseUint(first, 0, math.MaxUint16)
	high, highErr := conf.ParseUint(last, low, math.MaxUint16)
	if lowErr != nil || highErr != nil {
		return PortRange{}, fmt.Errorf("%q is not a port or a range of ports: use 0 to 65535, such as 443 or 8000-8999", s)
	}
	return PortRange{uint16(low), uint16(high)}, nil
}
