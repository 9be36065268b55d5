package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/cli"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each switch's counters, rule hits and ledgers",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			return cli.Show(cmd.Context(), watch, a.asJSON, func() (fmt.Stringer, error) { return a.inspect(cmd.Context(), cfg) })
		},
	}
	cli.JSONFlag(cmd.Flags(), &a.asJSON)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again each second")
	return cmd
}

// inspect reads all switches at once. The status holds what could be read, even if there is an error.
func (a *app) inspect(ctx context.Context, cfg *config.Config) (status, error) {
	reports := make([]*controller.Report, len(cfg.Switches))
	errs := forEach(cfg, func(i int, s *config.Switch) (err error) {
		driver := controller.NewDriver(s, a.opts)
		defer driver.Close()
		reports[i], err = driver.Inspect(ctx)
		return err
	})
	return newStatus(cfg, reports, errs), errors.Join(errs...)
}

type status struct {
	Streams  []report.Stream `json:"streams"`
	Switches []switchStatus  `json:"switches"`

	books report.Books
}

type switchStatus struct {
	report.Switch
	RuleHits []*uint64 `json:"rule_hits"`
	Error    *string   `json:"error"`
}

func newStatus(cfg *config.Config, reports []*controller.Report, errs []error) (s status) {
	var streams []*api.Stream
	var switches []*api.Switch
	for i, r := range reports {
		streams = append(streams, r.Streams...)
		switches = append(switches, &api.Switch{Name: cfg.Switches[i].Name, Counters: r.Counters})
		if r.Counters != nil {
			switches[i].Relayed = timestamppb.Now()
		}
	}
	s.books = report.NewBooks(streams, switches)
	s.Streams = s.books.Streams
	for i, sw := range s.books.Switches {
		s.Switches = append(s.Switches, switchStatus{Switch: sw, RuleHits: reports[i].Hits, Error: errorText(errs[i])})
	}
	return s
}

func (s status) String() string {
	rows := [][]string{{"SWITCH", "RULE", "HITS"}}
	for _, sw := range s.Switches {
		for i, hits := range sw.RuleHits {
			count := "not installed"
			if hits != nil {
				count = report.Count(hits)
			}
			rows = append(rows, []string{sw.Name, fmt.Sprint(i + 1), count})
		}
	}
	if len(rows) == 1 {
		return s.books.String()
	}
	return s.books.String() + "\n" + report.Table(rows)
}
