package filter

import (
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

// This file reads single words. Each function reports whether the word is of its kind.

var tcpFlags = map[string]uint64{"fin": 1, "syn": 2, "rst": 4, "push": 8, "psh": 8, "ack": 16, "urg": 32, "ece": 64, "cwr": 128}

var services = map[string]uint64{
	"ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53, "dns": 53, "http": 80,
	"ntp": 123, "snmp": 161, "bgp": 179, "https": 443, "nfs": 2049, "roce": 4791,
}

func startsWithDigit(s string) bool { return strings.IndexAny(s, "0123456789") == 0 }

// upTo returns a reader of numbers from 0 through most.
func upTo(most uint64) func(string) (uint64, bool) {
	return func(s string) (uint64, bool) {
		n, err := conf.ParseUint(s, 0, most)
		return n, err == nil
	}
}

func parseFlag(s string) (bit uint64, ok bool) {
	bit, ok = tcpFlags[strings.TrimPrefix(s, "tcp-")]
	return bit, ok
}

// parseProto also takes tcpdump's \tcp.
func parseProto(s string) (uint64, bool) {
	proto, err := ipproto.Parse(strings.TrimPrefix(s, `\`))
	return uint64(proto), err == nil
}

func parsePort(s string) (uint64, bool) {
	if port, named := services[s]; named {
		return port, true
	}
	return upTo(math.MaxUint16)(s)
}

// parsePorts reads a port or a range of them. The result has no field yet.
func parsePorts(s string) (Between, bool) {
	firstText, lastText, isRange := strings.Cut(s, "-")
	if !isRange {
		lastText = firstText
	}
	first, hasFirst := parsePort(firstText)
	last, hasLast := parsePort(lastText)
	return Between{Low: min(first, last), High: max(first, last)}, hasFirst && hasLast
}

// parseNet reads an address, a prefix, or the leading bytes of an IPv4 network, as in 10.1.
func parseNet(s string) (netip.Prefix, bool) {
	text, length, hasLength := strings.Cut(s, "/")
	missingBytes := 0
	if !strings.Contains(text, ":") {
		missingBytes = max(3-strings.Count(text, "."), 0)
	}
	addr, err := netip.ParseAddr(text + strings.Repeat(".0", missingBytes))
	if err != nil {
		return netip.Prefix{}, false
	}

	bits := addr.BitLen() - 8*missingBytes
	if hasLength {
		bits, err = strconv.Atoi(length)
	}
	prefix := netip.PrefixFrom(addr, bits)
	return prefix.Masked(), err == nil && prefix.IsValid()
}

// isAddress reports whether a word is an address or a network, and not a bare number.
func isAddress(s string) bool {
	_, ok := parseNet(s)
	return ok && strings.ContainsAny(s, ".:")
}

// parseMask reads an IPv4 mask, and returns its length.
func parseMask(s string) (int, bool) {
	ones, bits := net.IPMask(net.ParseIP(s).To4()).Size()
	return ones, bits == 32
}
