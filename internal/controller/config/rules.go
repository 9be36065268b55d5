package config

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

const maxVLAN = 4094

// Rule chooses packets. Its zero value watches every IP packet.
type Rule struct {
	Ignore bool
	// Version is 4 or 6, or 0 for both.
	Version uint8
	// Host and Port match at either end of a packet.
	Src, Dst, Host         netip.Prefix
	SrcPort, DstPort, Port *PortRange
	Proto                  *uint8
	VLAN, InPort           *uint16
}

// PortRange is the TCP or UDP ports from Low through High.
type PortRange struct{ Low, High uint16 }

func readRules(list conf.Node) (rules []Rule) {
	entries := 0
	for _, n := range list.List() {
		rule := readRule(n)
		if entries += len(rule.Expand()); entries > MaxWatchEntries {
			n.Fail("the list has more than %d rules (host and port count double): join some into prefixes or ranges", MaxWatchEntries)
			return nil
		}
		rules = append(rules, rule)
	}
	return rules
}

func readRule(node conf.Node) (r Rule) {
	version := func(n conf.Node, v uint8) {
		if r.Version != 0 && r.Version != v && !n.Failed() {
			n.Fail("the rule mixes IPv4 and IPv6, so it matches nothing: make it two rules")
		}
		r.Version = v
	}
	prefix := func(to *netip.Prefix) func(conf.Node) {
		return func(n conf.Node) {
			if *to = conf.Parse(n, parsePrefix).Masked(); to.IsValid() {
				version(n, IPVersion(to.Addr()))
			}
		}
	}
	ports := func(to **PortRange) func(conf.Node) {
		return func(n conf.Node) { *to = new(conf.Parse(n, parsePorts)) }
	}
	node.Map(conf.Keys{
		"src": prefix(&r.Src), "dst": prefix(&r.Dst), "host": prefix(&r.Host),
		"sport": ports(&r.SrcPort), "dport": ports(&r.DstPort), "port": ports(&r.Port),
		"ip_version": func(n conf.Node) { version(n, conf.Parse(n, parseVersion)) },
		"proto":      func(n conf.Node) { r.Proto = new(conf.Parse(n, ipproto.Parse)) },
		"vlan":       func(n conf.Node) { r.VLAN = new(uint16(n.Uint(0, maxVLAN))) },
		"in_port":    func(n conf.Node) { r.InPort = new(readPort(n)) },
		"ignore":     func(n conf.Node) { r.Ignore = n.Bool() },
	})
	switch {
	case node.Failed():
	case r.Host.IsValid() && (r.Src.IsValid() || r.Dst.IsValid()), r.Port != nil && (r.SrcPort != nil || r.DstPort != nil):
		node.Fail("host stands for src or dst, and port for sport or dport: use one form in a rule")
	case r.hasPorts() && r.Proto != nil && *r.Proto != ipproto.TCP && *r.Proto != ipproto.UDP:
		node.Fail("only tcp and udp have ports, so the rule matches nothing: take out the ports or the proto")
	}
	return r
}

// IPVersion returns 4 or 6.
func IPVersion(a netip.Addr) uint8 {
	if a.Is4() {
		return 4
	}
	return 6
}

func parseVersion(s string) (uint8, error) {
	if v := strings.TrimLeft(strings.ToLower(s), "ipv"); v == "4" || v == "6" {
		return v[0] - '0', nil
	}
	return 0, fmt.Errorf("%q is not a version of IP: use 4 or 6", s)
}

func parsePorts(s string) (PortRange, error) {
	first, last, isRange := strings.Cut(strings.NewReplacer("..", "-", ":", "-", "–", "-").Replace(s), "-")
	if !isRange {
		last = first
	}
	low, lowErr := conf.ParseUint(first, 0, 65535)
	high, highErr := conf.ParseUint(last, low, 65535)
	if lowErr != nil || highErr != nil {
		return PortRange{}, fmt.Errorf("%q is not a port or a range of ports: use 0 to 65535, such as 443 or 8000-8999", s)
	}
	return PortRange{uint16(low), uint16(high)}, nil
}

func (r Rule) hasPorts() bool { return r.Port != nil || r.SrcPort != nil || r.DstPort != nil }

// Expand returns rules without Host and Port that together match what r does: one for each end that those may be at.
func (r Rule) Expand() []Rule {
	atSource, atDestination := r, r
	switch {
	case r.Host.IsValid():
		atSource.Host = netip.Prefix{}
		atSource.Src = r.Host
		atDestination.Host = netip.Prefix{}
		atDestination.Dst = r.Host
	case r.Port != nil:
		atSource.Port = nil
		atSource.SrcPort = r.Port
		atDestination.Port = nil
		atDestination.DstPort = r.Port
	default:
		return []Rule{r}
	}
	return append(atSource.Expand(), atDestination.Expand()...)
}
