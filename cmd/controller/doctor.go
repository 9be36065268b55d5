package main

import (
	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Follow a record from each switch to its collectors, and say where it stops",
		Long: "Follow a record from each switch to its collectors, and say where it stops.\n" +
			"It changes nothing. Exits with 1 if it finds a fault.",
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			reports := make([]*doctor.Report, len(cfg.Switches))
			forEach(cfg, func(i int, s *config.Switch) error {
				driver := controller.NewDriver(s, a.opts)
				defer driver.Close()
				reports[i] = driver.Examine(cmd.Context())
				return nil
			})
			all := new(doctor.Report)
			for _, r := range reports {
				all.Checks = append(all.Checks, r.Checks...)
			}
			return cli.PrintDiagnosis(all, a.asJSON)
		},
	}
	a.electionFlag(cmd)
	cli.JSONFlag(cmd.Flags(), &a.asJSON)
	return cmd
}
