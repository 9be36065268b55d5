package main

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/platform/cli"
)

// installedCollector is what the config of this host's installed collector tells a client.
type installedCollector struct {
	config  string // its path, or empty if there is none
	store   string
	address string
	// insecure means that the address takes connections without TLS, though it may not be on loopback.
	insecure bool
}

// findInstalled reads the installed config. One that cannot be read counts as none, with a warning.
func findInstalled() installedCollector {
	path := cli.DefaultConfig("collector")
	if path == "" {
		return installedCollector{}
	}
	var s daemon
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	s.flags(flags)
	if err := cli.PeekConfig(path, flags, "store", "listen", "insecure", "tls-cert"); err != nil {
		cli.Warn("no defaults are taken from the installed config: " + err.Error())
		return installedCollector{}
	}
	return installedCollector{
		config:   path,
		store:    s.config.HistoryDir,
		address:  fromThisHost(s.listen),
		insecure: s.security.Insecure && s.security.Cert == "",
	}
}

// fromThisHost returns the address at which a listener on this host is reached.
func fromThisHost(listen string) string {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return listen // for the dialer to refuse
	}
	address, _ := netip.ParseAddr(host)
	if host == "" || address.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return listen
}

// use makes the installed collector the one to ask.
func (r *remotes) use(c installedCollector) {
	if c.config != "" {
		r.addresses = []string{c.address}
		r.security.Insecure = r.security.Insecure || c.insecure
	}
}

// useInstalled chooses the installed collector's history. Its files may be for the service's user alone, and then that is asked.
func (s *sources) useInstalled() {
	c := findInstalled()
	if c.store == "" {
		return
	}
	_, err := os.ReadDir(c.store)
	if !errors.Is(err, fs.ErrPermission) {
		s.paths = []string{c.store}
		return
	}
	s.collectors.use(c)
}

// hasNoSettings reports whether no flag but --check was given.
func hasNoSettings(flags *pflag.FlagSet) bool {
	none := true
	flags.Visit(func(f *pflag.Flag) { none = none && f.Name == "check" })
	return none
}
