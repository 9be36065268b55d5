package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/cli"
	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/conf"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/host"
	"github.com/ringtap/ringtap/internal/rpc"
	"github.com/ringtap/ringtap/internal/units"
	"github.com/ringtap/ringtap/roce"
)

// storageFlags are the flags that serve and demo share.
func storageFlags(f *pflag.FlagSet, c *collector.Config, buffer *string) {
	cli.Flag(f, buffer, "buffer", "memory", "the `kind` of ring: memory or disk", cli.OneOf("memory", "disk"))
	cli.Flag(f, &c.RingSize, "ring", "64MiB", "the `size` of each stream's ring, rounded down to a power of two", cli.RingSize)
	cli.Flag(f, &c.RingDir, "ring-dir", "", "keep disk buffers in this `directory`", cli.Path)
	cli.Flag(f, &c.HistoryDir, "store", "", "keep the records in this `directory`", cli.Path)
}

// engineFlags are the flags that choose where frames come in.
func engineFlags(f *pflag.FlagSet, o *engine.Options) {
	cli.Flag(f, &o.Kind, "engine", "auto", "the `engine` that takes frames: auto, verbs, xdp, packet or udp", cli.OneOf(engine.Kinds...))
	f.StringVar(&o.Interface, "interface", "", "the `name` of the interface that frames come in on (default: a UDP socket)")
	cli.Flag(f, &o.Addr, "address", "", "the IP `address` that switches send to (default: the interface's, or 127.0.0.1)", func(s string) (netip.AddrPort, error) {
		addr, err := parseAddr(s)
		return netip.AddrPortFrom(addr, roce.UDPPort), err
	})
}

func parseAddr(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil {
		return addr, fmt.Errorf("%q is not an IP address: use one with no port, such as 192.0.2.2", s)
	}
	return addr.Unmap(), nil
}

func parseNode(s string) (*int, error) {
	if strings.EqualFold(s, "auto") {
		return nil, nil
	}
	node, err := conf.Within(0, 1023)(s)
	if err == nil {
		err = host.CheckNode(node)
	}
	return &node, err
}

type service struct {
	listen   string
	security rpc.Security
	engine   engine.Options
	buffer   string
	config   collector.Config
	logger   func() *slog.Logger
}

func serveCommand() *cobra.Command {
	s := new(service)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the collector service",
		Example: `  collector serve
  collector serve --interface eth2 --ring 1GiB --store /var/lib/ringtap --store-max-size 500GiB`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context()) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&s.listen, "listen", defaultAddress, "the `HOST:PORT` of the gRPC service")
	engineFlags(f, &s.engine)
	storageFlags(f, &s.config, &s.buffer)
	cli.Flag(f, &s.config.History.MaxSize, "store-max-size", "", "remove the oldest records past this `size`", units.ParseSize)
	cli.Flag(f, &s.config.History.MaxAge, "store-max-age", "", "remove records past this `age`, such as 36h or 7d", units.ParseDuration)
	cli.Flag(f, &s.config.MaxMemory, "max-memory", "", "refuse a stream that would take all rings past this `size`", units.ParseSize)
	cli.Flag(f, &s.config.ReapAfter, "reap-after", "1d", "close a stream that is idle, and that no controller renews, for this `time`", units.ParseDuration)
	cli.Flag(f, &s.config.Readers, "readers", "1", "the `number` of threads that share the rings", conf.Within(1, 256))
	cli.Flag(f, &s.config.ReaderCPUs, "reader-cpus", "", "pin a reader to each of these `CPUs`, such as 2,4-7", host.ParseCPUs)
	cli.Flag(f, &s.engine.CPUs, "engine-cpus", "", "pin a software engine's queues to these `CPUs` in turn", host.ParseCPUs)
	cli.Flag(f, &s.config.Node, "numa-node", "auto", "the NUMA `node` for the rings, or auto for the interface's", parseNode)
	cli.ServerSecurity(f, &s.security)
	s.logger = cli.Logger(f)
	return cmd
}

func (s *service) placeRings() error {
	c := &s.config
	if s.buffer == "disk" && c.RingDir == "" {
		if c.HistoryDir == "" {
			return errors.New("--buffer disk needs a place for its files: give --ring-dir or --store")
		}
		c.RingDir = filepath.Join(c.HistoryDir, "rings")
	}
	return nil
}

func (s *service) settle() error {
	c := &s.config
	if err := s.placeRings(); err != nil {
		return err
	}
	if node, known := host.NodeOf(s.engine.Interface); known && c.Node == nil {
		c.Node = &node
	}
	c.Log = s.logger()
	s.engine.Log, s.engine.RingSize = c.Log, c.RingSize
	return c.Check()
}

func (s *service) run(ctx context.Context) (err error) {
	if err := s.settle(); err != nil {
		return err
	}
	server, err := rpc.NewServer(s.listen, s.security, collector.MaxRequest)
	if err != nil {
		return err
	}
	listener, err := rpc.Listen(s.listen)
	if err != nil {
		return err
	}
	eng, why, err := engine.Start(s.engine)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	s.config.EngineReason = why
	c, err := collector.Start(s.config, eng)
	if err != nil {
		return err
	}
	c.Register(server)
	device := eng.Device()
	s.config.Log.Info("serving", "listen", listener.Addr().String(), "engine", device.Engine, "on", device.Name, "why", cmp.Or(why, "--engine says so"))
	return errors.Join(cli.Serve(ctx, server, listener), c.Close())
}
