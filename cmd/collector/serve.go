package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/collector/monitoring"
	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/platform/access"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/metrics"
	"github.com/ringtap/ringtap/internal/platform/nic"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/platform/smc"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

const (
	minExportInterval = 100 * time.Millisecond
	// lastExportTimeout bounds the export on the way out. The next start does what is left.
	lastExportTimeout = 8 * time.Second
)

// daemon is what `collector serve` runs, as its flags describe it.
type daemon struct {
	listen   string
	useSMC   bool
	security rpc.Security
	engine   engine.Options
	buffer   string
	config   collector.Config
	metrics  metrics.Server
	readers  readerAccess
	mirrors  mirrorFlags
	web      servedConsole

	exportTo string
	s3       export.S3
	follower export.Follower

	logger      func() *slog.Logger
	connections func() []smc.Connection // nil unless it listens with SMC
}

// notInConfig are the flags that a config file cannot set.
var notInConfig = []string{"config", "check", "help"}

func serveCommand() *cobra.Command {
	var s daemon
	var path string
	var onlyCheck bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the collector service",
		Example: `  collector serve
  collector serve --interface eth2 --ring 1GiB --store /var/lib/ringtap --store-max-size 500GiB
  collector serve --mirror erspan=192.0.2.10 --mirror-from 192.0.2.0/24 --store /var/lib/ringtap
  collector serve --config /etc/ringtap/collector.yaml`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if hasNoSettings(cmd.Flags()) {
				path = cli.DefaultConfig("collector")
			}
			if path != "" {
				if err := cli.LoadConfig(path, cmd.Flags(), notInConfig...); err != nil {
					return err
				}
			}
			if err := s.prepare(cmd.Flags()); err != nil {
				return err
			}
			if onlyCheck {
				return cli.Print(cli.Settings{Flags: cmd.Flags(), LeaveOut: notInConfig}, false)
			}
			return s.run(cmd.Context())
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVarP(&path, "config", "c", "", "a YAML `file` whose keys are these flags; the command line wins")
	cmd.Flags().BoolVar(&onlyCheck, "check", false, "show the settings with their defaults, and start nothing")
	s.flags(cmd.Flags())
	return cmd
}

func (s *daemon) flags(f *pflag.FlagSet) {
	f.StringVar(&s.listen, "listen", defaultAddress, "the `HOST:PORT` of the gRPC service")
	f.BoolVar(&s.useSMC, "smc", false, "listen with SMC, so that clients that can get their records by RDMA")
	engineFlags(f, &s.engine)
	cli.Flag(f, &s.engine.Probes, "rdma-listen", "", "let host probes connect at this `HOST:PORT`, by iWARP or RoCE", rpc.Resolve)
	s.mirrors.flags(f, &s.config.Mirrors)
	storageFlags(f, &s.config, &s.buffer)
	cli.Flag(f, &s.config.History.MaxSize, "store-max-size", "", "remove the oldest records past this `size`", units.ParseSize)
	cli.Flag(f, &s.config.History.MaxAge, "store-max-age", "", "remove records past this `age`, such as 36h or 7d", units.ParseDuration)
	f.StringArrayVar(&s.config.KeepSwitches, "store-switch", nil,
		"keep only the records of the switch with this `name`; repeat it for more")
	cli.Flag(f, &s.config.KeepFlows, "store-one-in", "1", "keep one flow in this `number`, whole and in both directions", units.ParseCount)
	f.BoolVar(&s.config.History.Raw, "store-raw", false, "store records uncompressed and unindexed, for a disk that is faster than the CPU")
	cli.Flag(f, &s.config.History.Group, "store-group", "", "let this `group` read the history", access.ParseGroup)
	cli.Flag(f, &s.exportTo, "export", "", "keep exporting the history as Parquet to this `place`: a folder or s3:// URL", cli.Path)
	cli.Flag(f, &s.follower.Every, "export-every", "1m", "the `time` between exports", units.ParseDuration)
	anonymizeFlag(f, &s.follower.Options.Anonymizer, "export-anonymize")
	s3Flags(f, &s.s3)
	cli.Flag(f, &s.config.MaxMemory, "max-memory", "", "refuse a stream that would take all rings past this `size`", units.ParseSize)
	cli.Flag(f, &s.config.ReapAfter, "reap-after", "1d",
		"close a stream that is idle, and that no controller renews, for this `time`", units.ParseDuration)
	cli.Flag(f, &s.config.Readers, "readers", "1", "the `number` of threads that share the rings; a switch's lanes add more",
		conf.Within(1, 256))
	cli.Flag(f, &s.config.ReaderCPUs, "reader-cpus", "", "pin a reader to each of these `CPUs`, such as 2,4-7", host.ParseCPUs)
	cli.Flag(f, &s.engine.CPUs, "engine-cpus", "", "pin a software engine's queues to these `CPUs` in turn", host.ParseCPUs)
	nodeFlag(f, &s.config)
	cli.ServerSecurity(f, &s.security)
	s.readers.flags(f)
	s.web.flags(f)
	cli.MetricsFlag(f, &s.metrics)
	s.logger = cli.Logger(f)
}

func nodeFlag(f *pflag.FlagSet, c *collector.Config) {
	cli.Flag(f, &c.Node, "numa-node", "auto", "the NUMA `node` for the rings, or auto for the interface's", parseNode)
}

// placeRings gives disk buffers a directory in the history, unless the user named one.
func (s *daemon) placeRings(flags *pflag.FlagSet) error {
	c := &s.config
	if err := chooseBuffer(flags, c, &s.buffer); err != nil {
		return err
	}
	if s.buffer == "disk" && c.RingDir == "" {
		if c.HistoryDir == "" {
			return errors.New("--buffer disk needs a place for its files: give --ring-dir or --store")
		}
		c.RingDir = filepath.Join(c.HistoryDir, "rings")
	}
	return nil
}

// prepare checks the settings against each other, and fills in those that follow from the rest.
func (s *daemon) prepare(flags *pflag.FlagSet) error {
	c := &s.config
	if err := s.placeRings(flags); err != nil {
		return err
	}
	if err := s.mirrors.prepare(&c.Mirrors); err != nil {
		return err
	}
	if c.HistoryDir == "" && s.needsHistory() {
		return errors.New("--export and the --store-* settings need a history: give --store")
	}
	nodes := nic.System.Nodes(s.engine.Wire())
	if len(nodes) == 1 && c.Node == nil {
		c.Node = &nodes[0]
	}
	c.Log = s.logger()
	s.engine.Log = c.Log
	s.engine.RingSize = c.RingSize
	s.metrics.Security = s.security
	s.readers.query.Dir = c.HistoryDir

	exportErr := s.prepareExport()
	return errors.Join(exportErr, s.checkPorts(), s.engine.Check(), s.checkSizeCap(), c.Check())
}

// checkPorts reports what is wrong with the servers' addresses and certificates. A fault that they share is reported once.
func (s *daemon) checkPorts() error {
	if err := rpc.CheckServer(s.listen, s.security); err != nil {
		return err
	}
	return errors.Join(s.readers.prepare(s.security), s.web.prepare(s.security), s.metrics.Check())
}

func (s *daemon) checkSizeCap() error {
	size := s.config.History.MaxSize
	if size != 0 && size < store.MinHistorySize {
		return fmt.Errorf("--store-max-size %s is too small: give at least %s", units.Size(size), units.Size(store.MinHistorySize))
	}
	return nil
}

func (s *daemon) isCapped() bool {
	return s.config.History.MaxSize != 0 || s.config.History.MaxAge != 0
}

func (s *daemon) needsHistory() bool {
	c := &s.config
	selective := c.KeepFlows > 1 || len(c.KeepSwitches) > 0
	return s.isCapped() || selective || c.History.Group != nil || s.exportTo != ""
}

func (s *daemon) prepareExport() (err error) {
	if s.exportTo == "" {
		return nil
	}
	s.follower.Dir = s.config.HistoryDir
	s.follower.Capped = s.isCapped()
	s.follower.Log = s.config.Log
	s.follower.Every = max(s.follower.Every, minExportInterval)
	s.s3.Warn = func(text string) { s.config.Log.Warn(text) }
	s.follower.Place, err = s.s3.OpenPlace(s.exportTo)
	if err == nil {
		s.readers.query.ExportedTo = s.follower.Place.String()
	}
	return err
}

func (s *daemon) run(ctx context.Context) (err error) {
	server, err := rpc.NewServer(s.listen, s.security, service.MaxRequest, rpc.DropSilentClientsAfter(service.MaxSilence))
	if err != nil {
		return err
	}
	listener, err := s.openPort()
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
	finishExport := s.startExport(ctx, c)
	defer func() {
		err = errors.Join(err, c.Close())
		finishExport()
	}()

	adapter := service.New(c)
	adapter.Connections = s.connections
	adapter.Query = service.NewQuery(s.readers.query, func() books.Status { return c.Status(0) })
	adapter.Register(server)
	readAddress, stopReaders, err := s.readers.start(adapter)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopReaders()) }()

	webAddress, stopWeb, err := s.web.start(ownCollector{adapter, listener.Addr().String(), s.config.HistoryDir})
	if err != nil {
		return err
	}
	defer stopWeb()

	s.metrics.Ready = func() error { return context.Cause(ctx) }
	metricsAddress, stopMetrics, err := s.metrics.Start(monitoring.Metrics(c), s.follower.Metrics(), adapter.Query.Metrics())
	if err != nil {
		return err
	}
	defer stopMetrics()

	device := eng.Device()
	if s.config.Node != nil {
		s.config.Log.Info("rings go to one NUMA node", "node", *s.config.Node)
	}
	s.config.Log.Info("serving", "listen", listener.Addr().String(), "engine", device.Engine, "on", device.Name,
		"why", cmp.Or(why, "--engine says so"), "metrics", metricsAddress, "read_only", readAddress, "web", webAddress)
	return cli.Serve(ctx, server, listener)
}

// startExport keeps exporting the history. Call finish once the collector has closed, to export the rest.
func (s *daemon) startExport(ctx context.Context, c *collector.Collector) (finish func()) {
	if s.exportTo == "" {
		return func() {}
	}
	running, stop := context.WithCancel(ctx)
	var done sync.WaitGroup
	s.follower.End = c.HistoryEnd
	s.follower.Start = c.HistoryEnd()
	done.Go(func() { s.follower.Run(running) })
	return func() {
		stop()
		done.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastExportTimeout)
		defer cancel()
		s.follower.CatchUp(last)
	}
}

func (s *daemon) openPort() (net.Listener, error) {
	if !s.useSMC {
		return rpc.Listen(s.listen)
	}
	if err := smc.Available(); err != nil {
		s.config.Log.Warn("every client will get plain TCP", "because", err)
	}
	listener, err := rpc.ListenWith(s.listen, smc.Listen)
	s.connections = listener.Connections
	return listener, err
}
