package config

import (
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/roce"
)

func readTelemetry(node conf.Node, collectors map[string]Collector) Telemetry {
	t := Telemetry{Transport: roce.UC, CloneSession: DefaultCloneSession}
	var shared laneDefaults
	var lanes, standby []conf.Node
	keys := conf.Keys{
		"collector":     func(n conf.Node) { lanes = n.List() },
		"standby":       func(n conf.Node) { standby = n.List() },
		"mac":           func(n conf.Node) { t.MAC = conf.Parse(n, parseMAC) },
		"ip":            func(n conf.Node) { t.Addr = conf.Parse(n, parseHost) },
		"roce":          func(n conf.Node) { t.Form = conf.Parse(n, roce.ParseForm) },
		"transport":     func(n conf.Node) { t.Transport = conf.Parse(n, roce.ParseTransport) },
		"vlan":          func(n conf.Node) { t.VLAN = uint16(n.Uint(0, maxVLAN)) },
		"priority":      func(n conf.Node) { t.Priority = uint8(n.Uint(0, 7)) },
		"dscp":          func(n conf.Node) { t.DSCP = uint8(n.Uint(0, 63)) },
		"max_rate":      func(n conf.Node) { t.MaxRate = conf.Parse(n, units.ParseRate) },
		"source_port":   func(n conf.Node) { t.SourcePort = uint16(n.Uint(1, 65535)) },
		"clone_session": func(n conf.Node) { t.CloneSession = uint32(n.Uint(1, 1015-StandbyLane)) },
	}
	maps.Copy(keys, shared.keys())
	node.Map(keys, "collector", "mac")
	if node.Failed() {
		return t
	}
	if len(lanes) == 0 || len(lanes) > MaxSpread || len(standby) > 1 {
		node.Fail("name 1 to %d collectors, and at most one standby", MaxSpread)
		return t
	}
	for _, n := range append(lanes, standby...) {
		lane := shared.readLane(n, collectors)
		if slices.ContainsFunc(t.Lanes, func(other Lane) bool { return other.Collector == lane.Collector }) && !n.Failed() {
			n.Fail("%q is named twice: take one out", lane.Collector.Name)
		}
		if len(t.Lanes) < len(lanes) {
			t.Lanes = append(t.Lanes, lane)
		} else {
			t.Standby = &lane
		}
	}
	t.settleForm(node)
	return t
}

// settleForm makes the form of RoCE and the address agree. v2 takes the family of the address.
func (t *Telemetry) settleForm(n conf.Node) {
	switch {
	case t.Form == roce.V1:
		t.Addr = t.MAC.GID()
	case !t.Addr.IsValid():
		n.Fail("ip is missing: RoCE v2 needs an address for the switch")
	case t.Addr.Is6():
		t.Form = roce.V2IPv6
	case t.Form == roce.V2IPv6:
		n.Fail("ip %v is IPv4: give an IPv6 address, or roce: v2", t.Addr)
	default:
		t.Form = roce.V2IPv4
	}
}

// laneDefaults are the keys that telemetry gives all its collectors, and that each may override.
type laneDefaults struct {
	port    *uint16
	nextHop roce.MAC
}

func (d *laneDefaults) keys() conf.Keys {
	return conf.Keys{
		"port":         func(n conf.Node) { d.port = new(readPort(n)) },
		"next_hop_mac": func(n conf.Node) { d.nextHop = conf.Parse(n, parseMAC) },
	}
}

func (d *laneDefaults) readLane(node conf.Node, collectors map[string]Collector) (lane Lane) {
	readName := func(n conf.Node) {
		lane.Collector = conf.Parse(n, func(name string) (Collector, error) {
			if c, ok := collectors[name]; ok {
				return c, nil
			}
			return Collector{}, unknown("collector", name, slices.Sorted(maps.Keys(collectors)))
		})
	}
	own := *d
	if node.IsMap() {
		keys := own.keys()
		keys["name"] = readName
		node.Map(keys, "name")
	} else {
		readName(node)
	}
	if own.port == nil {
		node.Fail("port is missing: add the switch port that leads to the collector")
		return lane
	}
	lane.Port, lane.NextHop = *own.port, own.nextHop
	return lane
}

func unknown(kind, word string, choices []string) error {
	if len(choices) == 0 {
		return fmt.Errorf("there is no %s %q: add it", kind, word)
	}
	return fmt.Errorf("there is no %s %q: %s", kind, word, conf.Suggest(word, choices))
}

// parseMAC reads a unicast address with colons, dashes, dots or nothing between its digits.
func parseMAC(s string) (mac roce.MAC, err error) {
	digits := strings.ReplaceAll(s, ".", "")
	if parts := strings.FieldsFunc(s, func(r rune) bool { return r == ':' || r == '-' }); len(parts) == len(mac) {
		digits = ""
		for _, part := range parts {
			digits += strings.Repeat("0", len(part)%2) + part
		}
	}
	b, err := hex.DecodeString(digits)
	if err != nil || len(b) != len(mac) {
		return mac, fmt.Errorf("%q is not a MAC address such as 02:00:00:00:00:01", s)
	}
	if mac = roce.MAC(b); mac[0]&1 != 0 || mac == (roce.MAC{}) {
		return mac, fmt.Errorf("%v is not a unicast address: use one such as 02:00:00:00:00:01", mac)
	}
	return mac, nil
}

// parseHost reads one host's address. A prefix length after it, as `ip address` prints, is passed over.
func parseHost(s string) (netip.Addr, error) {
	prefix, err := parsePrefix(s)
	if addr := prefix.Addr(); err == nil && (addr.IsUnspecified() || addr.IsMulticast()) {
		err = fmt.Errorf("%v is not one host's address: use one such as 192.0.2.1", addr)
	}
	return prefix.Addr(), err
}

func parsePrefix(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(strings.Trim(s, "[]")); err == nil {
		addr = addr.Unmap().WithZone("")
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, fmt.Errorf("%q is not an IP address or prefix such as 192.0.2.1 or 2001:db8::/32", s)
	}
	return prefix, nil
}
