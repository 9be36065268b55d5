package main

import (
	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/cli"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Check the config and show how it is understood, without connecting to anything",
		Args:  cli.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.loadChecked()
			if err != nil {
				return err
			}
			return cli.Print(understood{cfg}, false)
		},
	}
}

type understood struct{ *config.Config }

func (u understood) String() string {
	var rows [][]string
	for _, s := range u.Switches {
		for _, line := range controller.Describe(s) {
			rows = append(rows, []string{s.Name, line[0], line[1]})
		}
	}
	return report.Table(rows)
}
