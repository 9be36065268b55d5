package main

import (
	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/cli"
	"github.com/ringtap/ringtap/internal/controller"
)

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Keep the switches as the config says, and relay their counters",
		Long:  "Keep the switches as the config says, and relay their counters.\nRecords keep flowing after it stops.",
		Args:  cli.NoArgs,
	}
	logger := cli.Logger(cmd.Flags())
	a.electionFlag(cmd)
	a.pipelineFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := a.load()
		if err == nil {
			err = config.Check(a.opts)
		}
		if err != nil {
			return err
		}
		log := logger()
		a.opts.Log, a.opts.Changed = log, func(name, change string) { log.Info(change, "switch", name) }
		fleet := controller.NewFleet(a.opts)
		defer fleet.Stop()
		fleet.Configure(config)
		log.Info("running", "config", a.path, "switches", len(config.Switches))
		<-cmd.Context().Done()
		return nil
	}
	return cmd
}
