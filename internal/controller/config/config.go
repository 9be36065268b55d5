// Package config is what the controller's YAML file says that the switches should do.
package config

import (
	"iter"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/controller/target"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"
)

// Limits of a config.
const (
	MaxSwitches = 1024
	// MaxSpread is the most collectors that one switch spreads its flows over.
	MaxSpread = 8
	// MaxWatchEntries leaves room in the table for two lists, while one replaces the other.
	MaxWatchEntries = 500
)

// DefaultCloneSession is the clone session of a switch's first collector. The others follow it.
const DefaultCloneSession = 200

// Config is what the switches should do. docs/config.md describes its file.
type Config struct {
	Switches []*Switch
}

// Collector is where a collector's service is.
type Collector struct {
	Name, Address string
	Security      rpc.Security
}

// Switch is one switch's part of a Config.
type Switch struct {
	Name, Address string
	Security      rpc.Security
	Device        uint64
	Role          string
	Target        string
	// Pipeline is the directory of a compiled program, if not the embedded one.
	Pipeline string
	// Server is the kind of P4Runtime server of a Tofino.
	Server string

	Telemetry Telemetry
	Forward   map[uint16]uint16
	TapOnly   []uint16
	Watch     []Rule
}

// Telemetry says how a switch's records travel.
type Telemetry struct {
	// Lanes share the flows between them. Standby takes the flows of any that is down.
	Lanes   []Lane
	Standby *Lane

	MAC roce.MAC
	// Addr is the switch's IP address, or its GID for RoCE v1.
	Addr      netip.Addr
	Form      roce.Form
	Transport roce.Transport

	VLAN, SourcePort uint16
	Priority, DSCP   uint8
	MaxRate          float64
	CloneSession     uint32
}

// Lane leads from a switch to one collector.
type Lane struct {
	Collector Collector
	Port      uint16
	// NextHop is a router's MAC, or zero to send to the collector's own.
	NextHop roce.MAC
}

// StandbyLane is the number of the standby's lane. The others count from 0.
const StandbyLane = MaxSpread

// ByNumber returns all lanes, the standby too, by number.
func (t *Telemetry) ByNumber() map[uint64]Lane {
	return maps.Collect(t.InOrder())
}

// InOrder yields all lanes with their numbers, the standby last.
func (t *Telemetry) InOrder() iter.Seq2[uint64, Lane] {
	return func(yield func(uint64, Lane) bool) {
		for i, lane := range t.Lanes {
			if !yield(uint64(i), lane) {
				return
			}
		}
		if t.Standby != nil {
			yield(StandbyLane, *t.Standby)
		}
	}
}

// Load reads a config file.
func Load(path string) (*Config, error) {
	c := new(Config)
	return c, conf.Load(path, c.read)
}

func (c *Config) read(root conf.Node) {
	var collectorNodes, switchNodes []conf.Node
	root.Map(conf.Keys{
		"collectors": func(n conf.Node) { collectorNodes = n.List() },
		"switches":   func(n conf.Node) { switchNodes = n.List() },
	}, "collectors", "switches")
	if len(switchNodes) > MaxSwitches || len(collectorNodes) > MaxSwitches {
		root.Fail("there are more than %d switches or collectors: split them between controllers", MaxSwitches)
	} else if len(switchNodes) == 0 && !root.Failed() {
		root.Fail("switches is empty: add one")
	}
	if root.Failed() {
		return
	}
	collectors := readCollectors(collectorNodes)
	for _, n := range switchNodes {
		s := readSwitch(n, collectors)
		for _, other := range c.Switches {
			if other.Name == s.Name && s.Name != "" {
				n.Fail("two are named %q: rename one", s.Name)
			} else if other.Address == s.Address && other.Device == s.Device && !n.Failed() {
				n.Fail("%q and %q are the same device at %s: take one out", other.Name, s.Name, s.Address)
			}
		}
		c.Switches = append(c.Switches, s)
	}
}

func readCollectors(nodes []conf.Node) map[string]Collector {
	collectors := map[string]Collector{}
	for _, n := range nodes {
		var c Collector
		n.Map(endpointKeys(&c.Name, &c.Address, &c.Security), "name", "address")
		for _, other := range collectors {
			if other.Name == c.Name && c.Name != "" {
				n.Fail("two are named %q: rename one", c.Name)
			} else if other.Address == c.Address && !n.Failed() {
				n.Fail("%q and %q have the same address: take one out", other.Name, c.Name)
			}
		}
		collectors[c.Name] = c
	}
	return collectors
}

// endpointKeys are the keys that collectors and switches share.
func endpointKeys(name, address *string, security *rpc.Security) conf.Keys {
	checked := func(to *string, check func(string) error) func(conf.Node) {
		return func(n conf.Node) { *to = conf.Parse(n, func(s string) (string, error) { return s, check(s) }) }
	}
	return conf.Keys{
		"name":     checked(name, names.Check),
		"address":  checked(address, rpc.CheckAddress),
		"insecure": func(n conf.Node) { security.Insecure = n.Bool() },
		"tls": func(n conf.Node) {
			n.Map(conf.Keys{
				"ca":          func(n conf.Node) { security.CA = n.Path() },
				"cert":        func(n conf.Node) { security.Cert = n.Path() },
				"key":         func(n conf.Node) { security.Key = n.Path() },
				"server_name": func(n conf.Node) { security.ServerName = n.Text() },
			}, "ca")
		},
	}
}

func readSwitch(node conf.Node, collectors map[string]Collector) *Switch {
	s := &Switch{Forward: map[uint16]uint16{}, Watch: []Rule{{}}}
	var device *uint64
	keys := endpointKeys(&s.Name, &s.Address, &s.Security)
	maps.Copy(keys, conf.Keys{
		"target":    func(n conf.Node) { s.Target = conf.Parse(n, oneOf("target", target.Names()...)) },
		"device_id": func(n conf.Node) { device = new(n.Uint(0, 1<<63)) },
		"role":      func(n conf.Node) { s.Role = n.Text() },
		"pipeline":  func(n conf.Node) { s.Pipeline = n.Path() },
		"server": func(n conf.Node) {
			s.Server = conf.Parse(n, oneOf("server", target.ServerStratum, target.ServerSwitchd))
		},
		"telemetry": func(n conf.Node) { s.Telemetry = readTelemetry(n, collectors) },
		"forward":   func(n conf.Node) { readForward(n, s.Forward) },
		"watch":     func(n conf.Node) { s.Watch = readRules(n) },
		"tap_only": func(n conf.Node) {
			for _, port := range n.List() {
				s.TapOnly = append(s.TapOnly, readPort(port))
			}
		},
	})
	node.Map(keys, "name", "address", "target", "telemetry")
	if s.Device = target.Named(s.Target).Device; device != nil {
		s.Device = *device
	} else if s.Server == target.ServerSwitchd {
		s.Device = 0
	}
	if !target.Named(s.Target).Tofino && s.Server != "" && !node.Failed() {
		node.Fail("server is for a Tofino: take it out, or correct target")
	}
	if most := uint32(math.MaxUint8 - StandbyLane); s.Target == "tofino2" && s.Telemetry.CloneSession > most && !node.Failed() {
		node.Fail("a Tofino 2 has no clone session above %d: set clone_session to at most %d", math.MaxUint8, most)
	}
	for _, lane := range s.Telemetry.ByNumber() {
		if target.Named(s.Target).Tofino && s.Server != target.ServerSwitchd && lane.Port == 0 && !node.Failed() {
			node.Fail("Stratum cannot clone to port 0: join collector %s to another", lane.Collector.Name)
		}
	}
	if i := slices.IndexFunc(s.TapOnly, func(port uint16) bool { _, ok := s.Forward[port]; return ok }); i >= 0 {
		node.Fail("port %d is tap_only, so it forwards nothing: take it out of one of the two", s.TapOnly[i])
	}
	return s
}

func readPort(n conf.Node) uint16 { return uint16(n.Uint(0, p4src.MaxPort)) }

func readForward(list conf.Node, forward map[uint16]uint16) {
	for _, n := range list.List() {
		var from, to uint16
		n.Map(conf.Keys{
			"from": func(n conf.Node) { from = readPort(n) },
			"to":   func(n conf.Node) { to = readPort(n) },
		}, "from", "to")
		if other, ok := forward[from]; ok && other != to && !n.Failed() {
			n.Fail("port %d already goes to %d: a port can go to one other", from, other)
		}
		forward[from] = to
	}
}

func oneOf(kind string, choices ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		if word := strings.ReplaceAll(strings.ToLower(s), "-", "_"); slices.Contains(choices, word) {
			return word, nil
		}
		return "", unknown(kind, s, choices)
	}
}

// Build says which compiled program the switch gets.
func (s *Switch) Build() target.Build {
	return target.Build{Target: s.Target, Dir: s.Pipeline, Server: s.Server}
}
