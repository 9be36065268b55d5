package main

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/roce"
)

// storageFlags are the flags that serve and demo share.
func storageFlags(f *pflag.FlagSet, c *collector.Config, buffer *string) {
	cli.Flag(f, buffer, "buffer", "memory", "the `kind` of ring: memory or disk", cli.OneOf("memory", "disk"))
	cli.Flag(f, &c.RingSize, "ring", "64MiB", "the `size` of each stream's ring, rounded down to a power of two", cli.RingSize)
	cli.Flag(f, &c.RingDir, "ring-dir", "", "keep disk buffers in this `directory`; implies --buffer disk", cli.Path)
	cli.Flag(f, &c.HistoryDir, "store", "", "keep the records in this `directory`", cli.Path)
}

// chooseBuffer makes --buffer and --ring-dir agree. A directory implies disk, unless --buffer says otherwise.
func chooseBuffer(f *pflag.FlagSet, c *collector.Config, buffer *string) error {
	if c.RingDir == "" {
		return nil
	}
	if !f.Changed("buffer") {
		return f.Set("buffer", "disk")
	}
	if *buffer == "memory" {
		cli.Warn("rings are in memory, as --buffer says, so " + c.RingDir + " is not used: for disk buffers give --buffer disk")
		c.RingDir = ""
	}
	return nil
}

// engineFlags are the flags that choose where frames come in.
func engineFlags(f *pflag.FlagSet, o *engine.Options) {
	cli.Flag(f, &o.Kind, "engine", "auto", "the `engine` that takes frames: auto, verbs, xdp, packet, udp, or memory (none from outside)",
		cli.OneOf(engine.Kinds...))
	f.StringVar(&o.Interface, "interface", "", "the `name` of the interface that frames come in on (default: a UDP socket)")
	cli.Flag(f, &o.Addr, "address", "", "the IP `address` that switches send to (default: the interface's, or 127.0.0.1)", parseRoCEAddr)
}

// parseRoCEAddr reads an address, and gives it the UDP port of RoCE v2.
func parseRoCEAddr(s string) (netip.AddrPort, error) {
	addr, err := parseAddr(s)
	return netip.AddrPortFrom(addr, roce.UDPPort), err
}

func parseAddr(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil {
		return addr, fmt.Errorf("%q is not an IP address: use one with no port, such as 192.0.2.2", s)
	}
	return addr.Unmap(), nil
}

// parseNode reads a NUMA node. It returns nil for auto.
func parseNode(s string) (*int, error) {
	const maxNode = 1023
	if strings.EqualFold(s, "auto") {
		return nil, nil
	}
	node, err := conf.Within(0, maxNode)(s)
	if err != nil {
		return nil, err
	}
	return &node, host.CheckNode(node)
}
