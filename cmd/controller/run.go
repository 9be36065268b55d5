package main

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/metrics"
)

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Keep the switches as the config says, and relay their counters",
		Long: "Keep the switches as the config says, and relay their counters. It reads the config again\n" +
			"when that changes, and on SIGHUP. Records keep flowing after it stops.",
		Args: cli.NoArgs,
	}
	var server metrics.Server
	f := cmd.Flags()
	logger := cli.Logger(f)
	a.electionFlag(cmd)
	a.pipelineFlag(cmd)
	cli.MetricsFlag(f, &server)
	f.StringVar(&server.Security.Cert, "tls-cert", "", "serve the metrics off loopback with the certificate in this PEM `file`")
	f.StringVar(&server.Security.Key, "tls-key", "", "the certificate's key, as a PEM `file`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.run(cmd.Context(), logger(), server) }
	return cmd
}

func (a *app) loadChecked() (*config.Config, error) {
	cfg, err := a.load()
	if err == nil {
		err = controller.Check(cfg, a.opts)
	}
	return cfg, err
}

func (a *app) run(ctx context.Context, log *slog.Logger, server metrics.Server) error {
	follow := conf.Watch(a.path)
	cfg, err := a.loadChecked()
	if err != nil {
		return err
	}
	a.opts.Log, a.opts.Changed = log, func(name, change string) { log.Info(change, "switch", name) }
	fleet := controller.NewFleet(a.opts)
	defer fleet.Stop()
	var refused atomic.Bool
	server.Ready, server.Security.Insecure = fleet.Ready, a.opts.Insecure
	address, stop, err := server.Start(fleet.Metrics(), metrics.Func(func(m metrics.Sink) {
		m.Flag("controller_config_refused", "1 while the config on disk is refused, and an older one is in force.", refused.Load())
	}))
	if err != nil {
		return err
	}
	defer stop()
	fleet.Configure(cfg)
	log.Info("running", "config", a.path, "switches", len(cfg.Switches), "metrics", address)
	follow(ctx, func() {
		cfg, err := a.loadChecked()
		if refused.Store(err != nil); err != nil {
			log.Error("the new config is refused, and the old one stays", "error", err)
			return
		}
		fleet.Configure(cfg)
		log.Info("reloaded", "config", a.path, "switches", len(cfg.Switches))
	})
	return nil
}
