package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ringtap/ringtap/internal/console"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/query/scan"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// webServer is what `collector web` runs: a console in a process of its own.
type webServer struct {
	consoleFlags
	sources      sources
	maxQuestions int
	asJSON       bool
}

func webCommand() *cobra.Command {
	var w webServer
	cmd := &cobra.Command{
		Use:   "web",
		Short: "Serve the console over stores or collectors",
		Example: `  collector web --store history
  collector web --collector rack1:7470 --collector rack2:7470 --tls-ca ca.pem
  collector web --listen :7480 --web-tls-cert cert.pem --web-tls-key key.pem --web-token-file token`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return w.run(cmd.Context()) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&w.access.Address, "listen", defaultWebAddress, "the `HOST:PORT` of the console")
	w.sources.flags(f)
	f.Lookup("insecure").Usage = "allow connecting off loopback without TLS, and listening there without TLS or a login"
	w.flags(f)
	cli.Flag(f, &w.maxQuestions, "max-questions", "32", "the `number` of questions to take at once", conf.Within(1, 1024))
	cli.JSONFlag(f, &w.asJSON)
	return cmd
}

func (w *webServer) run(ctx context.Context) error {
	w.access.Security.Insecure = w.sources.collectors.security.Insecure
	if err := w.check(); err != nil {
		return err
	}
	config := w.config()
	config.Limits = console.AtOnce(w.maxQuestions)
	if err := w.connect(ctx, &config); err != nil {
		return err
	}

	host.GiveWay()
	url, stop, err := console.New(config).Start()
	if err != nil {
		return err
	}
	defer stop()
	if err := cli.Print(consoleAddress{URL: url}, w.asJSON); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// connect gives a console its sources. If none is named, that is this host's collector.
func (w *webServer) connect(ctx context.Context, config *console.Config) error {
	s := &w.sources
	if s.count() == 0 {
		s.collectors.addresses = []string{defaultAddress}
		s.collectors.use(findInstalled())
	}
	collectors, err := s.dial(ctx)
	if err != nil {
		return err
	}
	config.Open = func() (scan.Source, error) { return merge(s.paths, collectors) }
	for _, c := range collectors {
		client := api.NewCollectorServiceClient(c.conn)
		config.Collectors = append(config.Collectors, console.Collector{Address: c.address, Client: client, Explain: c.explain})
	}
	config.CollectorFlags = s.collectors.asFlags()
	config.SourceFlags = slices.Concat(storeFlags(s.paths...), config.CollectorFlags)
	_, err = config.Open()
	return err
}

// storeFlags returns the flags that name some stores, from any directory.
func storeFlags(paths ...string) (flags []string) {
	for _, path := range paths {
		flags = append(flags, "--store", absolute(path))
	}
	return flags
}

func absolute(path string) string {
	full, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return full
}

// asFlags returns the flags with which another command reaches the same collectors.
func (r *remotes) asFlags() (flags []string) {
	if len(r.addresses) == 0 {
		return nil
	}
	for _, address := range r.addresses {
		flags = append(flags, "--collector", address)
	}
	for _, file := range [][2]string{{"--tls-ca", r.security.CA}, {"--tls-cert", r.security.Cert}, {"--tls-key", r.security.Key}} {
		if file[1] != "" {
			flags = append(flags, file[0], absolute(file[1]))
		}
	}
	if r.security.ServerName != "" {
		flags = append(flags, "--tls-server-name", r.security.ServerName)
	}
	if r.security.Insecure {
		flags = append(flags, "--insecure")
	}
	return flags
}

type consoleAddress struct {
	URL string `json:"url"`
}

func (a consoleAddress) String() string {
	return fmt.Sprintf("The console is at %s\nStop it with Ctrl-C.\n", a.URL)
}
