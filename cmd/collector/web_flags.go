package main

import (
	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/console"
	"github.com/ringtap/ringtap/internal/output/anonymize"
	"github.com/ringtap/ringtap/internal/platform/cli"
)

const defaultWebAddress = "127.0.0.1:7480"

// consoleFlags are the settings that `web` and `serve --web` share.
type consoleFlags struct {
	access console.Access
	memory memoryCap
	key    anonymize.Key
}

// defaultWebMemory is shared among the questions that a console answers at once.
const defaultWebMemory = "1GiB"

func (c *consoleFlags) flags(f *pflag.FlagSet) {
	security := &c.access.Security
	f.StringVar(&security.Cert, "web-tls-cert", "", "serve the console by HTTPS, with the certificate in this PEM `file`")
	f.StringVar(&security.Key, "web-tls-key", "", "that certificate's key, as a PEM `file`")
	f.StringVar(&security.CA, "web-tls-ca", "", "let only browsers in that have a certificate from the CA in this PEM `file`")
	cli.Flag(f, &c.access.Token, "web-token-file", "", "ask for a login with the token in this `file`", console.ReadToken)
	f.StringArrayVar(&c.access.Hosts, "web-host", nil, "also answer to this `name`, as behind a proxy; repeat it for more")
	cli.Flag(f, &c.memory, "web-memory", defaultWebMemory, "the `size` of memory for the tables of the console's questions", parseMemory)
	cli.Flag(f, &c.key, "web-anonymize", "",
		"the key `file` for anonymised downloads (default: a new key at each start)", anonymize.ReadKey)
}

// check reports what is wrong with the console's port, and warns of one that is open to all.
func (c *consoleFlags) check() error {
	if err := c.access.Check(); err != nil {
		return err
	}
	if c.access.IsExposed() {
		cli.Warn("the console at " + c.access.Address + " lacks TLS or a login, so others on the network can read every record")
	}
	return nil
}

// config returns all of a console's settings but its sources and its limits.
func (c *consoleFlags) config() console.Config {
	return console.Config{Program: cli.Program("collector"), Version: cli.Version(), Access: c.access, Memory: int64(c.memory), Key: c.key}
}
