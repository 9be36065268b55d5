package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/demo/fabric"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/rpc"
)

// liveDemo is `collector demo --web`: a fabric that runs until it is stopped, and its console.
type liveDemo struct{ address string }

// liveDemoFlags are those of the demo's flags that go with --web.
var liveDemoFlags = []string{"web", "store", "seed", "json"}

// liveDemoMemory is far more than the fabric's history needs.
const liveDemoMemory = 1 << 30

func (d *liveDemo) flags(f *pflag.FlagSet) {
	f.StringVar(&d.address, "web", "", "run a fabric with trouble in it until Ctrl-C, and serve its console at this `HOST:PORT`")
	f.Lookup("web").NoOptDefVal = defaultWebAddress
}

// takeAddress takes `--web HOST:PORT`, which pflag reads as a flag without a value, and an argument.
func (d *liveDemo) takeAddress(cmd *cobra.Command, args []string) error {
	if d.address == defaultWebAddress && len(args) == 1 {
		d.address = args[0]
		return nil
	}
	return cli.NoArgs(cmd, args)
}

func (d *liveDemo) check(f *pflag.FlagSet) (err error) {
	f.Visit(func(given *pflag.Flag) {
		if !slices.Contains(liveDemoFlags, given.Name) {
			err = fmt.Errorf("--%s is for the demo of one switch: leave it out, or leave out --web", given.Name)
		}
	})
	if err != nil {
		return err
	}
	if err := rpc.CheckAddress(d.address); err != nil {
		return err
	}
	if !rpc.IsLoopback(d.address) {
		const problem = "the demo's console has no login, so it stays on loopback: from another host, use `ssh -L`, " +
			"or give --store and serve that with `collector web`"
		return errors.New(problem)
	}
	return nil
}

func (d *liveDemo) run(cmd *cobra.Command, options fabric.Options, asJSON bool) (err error) {
	if err := d.check(cmd.Flags()); err != nil {
		return err
	}
	if options.Store == "" {
		options.Store, err = os.MkdirTemp("", "ringtap-demo-")
		if err != nil {
			return fmt.Errorf("%w: name a directory for the history with --store", err)
		}
		defer func() { err = errors.Join(err, os.RemoveAll(options.Store)) }()
	}
	running, err := fabric.Start(cmd.Context(), options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, running.Close()) }()

	url, stop, err := d.serve(ownCollector{running.Service, running.Address, options.Store})
	if err != nil {
		return err
	}
	defer stop()
	if err := cli.Print(liveDemoReport{URL: url, Collector: running.Address, Store: absolute(options.Store)}, asJSON); err != nil {
		return err
	}
	<-cmd.Context().Done()
	return nil
}

// serve starts the console. If the default port is taken, any other will do.
func (d *liveDemo) serve(own ownCollector) (url string, stop func(), err error) {
	var web servedConsole
	web.memory = liveDemoMemory
	web.access.Address = d.address
	url, stop, err = web.start(own)
	if err != nil && d.address == defaultWebAddress {
		web.access.Address = "127.0.0.1:0"
		return web.start(own)
	}
	return url, stop, err
}

type liveDemoReport struct {
	URL       string `json:"url"`
	Collector string `json:"collector"`
	Store     string `json:"store"`
}

func (r liveDemoReport) String() string {
	var text strings.Builder
	text.WriteString("Three leaves and a spine are writing their packets' headers to a collector.\n")
	fmt.Fprintf(&text, "Every %v these go wrong, and the console shows each:\n\n", fabric.Period)
	for _, trouble := range fabric.Troubles {
		fmt.Fprintf(&text, "  %-36s%s\n", trouble.Name, trouble.Hint)
	}
	text.WriteString("\n")
	text.WriteString(consoleAddress{URL: r.URL}.String())
	return text.String()
}
