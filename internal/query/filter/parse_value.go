package filter

import (
	"context"
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/ringtap/ringtap/internal/source/ipproto"
)

// This file reads single words. Each function reports whether the word is of its kind.

func startsWithDigit(s string) bool { return strings.IndexAny(s, "0123456789") == 0 }

// upTo returns a reader of numbers from 0 through most. As in tcpdump, 0x starts a hexadecimal one, and 0 an octal one.
func upTo(most uint64) func(string) (uint64, bool) {
	return func(s string) (uint64, bool) {
		n, err := strconv.ParseUint(s, 0, 64)
		onlyInGo := strings.ContainsAny(s, "_o") || strings.HasPrefix(s, "0b")
		return n, err == nil && !onlyInGo && n <= most
	}
}

// isBadOctal reports whether a word would be a number but for its leading 0.
func isBadOctal(s string) bool {
	_, err := strconv.ParseUint(s, 10, 64)
	return err == nil && s[0] == '0' && strings.ContainsAny(s, "89")
}

func parseConstant(s string) (uint64, bool) {
	bit, isFlag := parseFlag(s)
	if isFlag {
		return bit, true
	}
	if n, named := namedNumbers[s]; named {
		return n, true
	}
	return upTo(math.MaxUint32)(s)
}

func parseSize(s string) (uint64, bool) {
	size, ok := upTo(4)(s)
	return size, ok && size != 0 && size != 3
}

func parseFlag(s string) (bit uint64, ok bool) {
	bit, ok = tcpFlags[strings.TrimPrefix(s, "tcp-")]
	return bit, ok
}

// parseProto also takes tcpdump's \tcp.
func parseProto(s string) (uint64, bool) {
	if startsWithDigit(s) {
		return upTo(math.MaxUint8)(s)
	}
	name := strings.TrimPrefix(s, `\`)
	if proto, named := moreProtos[name]; named {
		return proto, true
	}
	proto, err := ipproto.Parse(name)
	return uint64(proto), err == nil
}

func parseEtherType(s string) (uint64, bool) {
	if etherType, named := etherTypes[strings.TrimPrefix(s, `\`)]; named {
		return etherType, true
	}
	return upTo(math.MaxUint16)(s)
}

// parsePort reads a number, or the name of a service.
func parsePort(s string) (uint64, bool) {
	name := strings.TrimPrefix(s, `\`)
	if port, named := services[name]; named {
		return port, true
	}
	if strings.IndexFunc(name, unicode.IsLetter) != 0 {
		return upTo(math.MaxUint16)(s)
	}
	for _, network := range []string{"tcp", "udp"} {
		port, err := serviceFile.LookupPort(context.Background(), network, name)
		if err == nil {
			return uint64(port), true
		}
	}
	return 0, false
}

// serviceFile reads /etc/services, and asks no server.
var serviceFile = &net.Resolver{PreferGo: true}

// parsePorts reads a port or a range of them, whose ends may come in either order. The result has no field yet.
func parsePorts(s string) (Between, bool) {
	port, isPort := parsePort(s)
	if isPort {
		return Between{Low: port, High: port}, true
	}
	firstText, lastText, _ := strings.Cut(s, "-")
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

func parseMask(s string) (uint32, bool) {
	mask, ok := parseNet(s)
	if !ok || !mask.Addr().Is4() || strings.Contains(s, "/") {
		return 0, false
	}
	return binary.BigEndian.Uint32(mask.Addr().AsSlice()), true
}
