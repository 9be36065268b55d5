package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/console"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/query/scan"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// servedConsole is a console in its collector's own process, where it shares the limits of the query service.
type servedConsole struct {
	consoleFlags
	// main is the security of the collector's main port, which the commands that the console shows connect to.
	main rpc.Security
}

// ownCollector is the collector of this process.
type ownCollector struct {
	service *service.Service
	// address is where the service listens, and store its history's directory or empty.
	address, store string
}

func (c *servedConsole) flags(f *pflag.FlagSet) {
	f.StringVar(&c.access.Address, "web", "", "serve the console at this `HOST:PORT`, such as "+defaultWebAddress)
	c.consoleFlags.flags(f)
}

// prepare checks the settings. Off loopback, a console that has no certificate of its own takes the main port's.
func (c *servedConsole) prepare(main rpc.Security) error {
	c.main = main
	own := &c.access.Security
	hasSettings := *own != (rpc.Security{}) || c.access.Token != "" || len(c.access.Hosts) > 0
	if c.access.Address == "" && hasSettings {
		return errors.New("the --web-* settings are for a console: give --web")
	}
	if c.access.Address == "" {
		return nil
	}
	own.Insecure = main.Insecure
	if own.Cert == "" && own.Key == "" && !rpc.IsLoopback(c.access.Address) {
		own.Cert = main.Cert
		own.Key = main.Key
	}
	return c.check()
}

// start serves the console, if there is one, until stop is called.
func (c *servedConsole) start(own ownCollector) (url string, stop func(), err error) {
	if c.access.Address == "" {
		return "", func() {}, nil
	}
	client, disconnect, err := connectInProcess(own.service)
	if err != nil {
		return "", nil, err
	}

	this := &remote{address: fromThisHost(own.address)}
	config := c.config()
	config.Limits = own.service.Query
	config.Collectors = []console.Collector{{Address: this.address, Client: client, Explain: this.explain}}
	config.CollectorFlags = clientFlags(this.address, c.main)
	if own.store != "" {
		config.Open = func() (scan.Source, error) { return scan.Open(own.store) }
		config.SourceFlags = storeFlags(own.store)
	}
	url, stopConsole, err := console.New(config).Start()
	if err != nil {
		disconnect()
		return "", nil, err
	}
	return url, func() {
		stopConsole()
		disconnect()
	}, nil
}

// clientFlags returns the flags with which a command on this host reaches a port that has some security.
func clientFlags(address string, server rpc.Security) []string {
	client := remotes{addresses: []string{address}}
	if server.Cert == "" {
		client.security.Insecure = !rpc.IsLoopback(address)
		return client.asFlags()
	}
	client.security.CA = server.Cert // a server does not know its own authority, and a client can trust the certificate itself
	client.security.ServerName = certifiedName(server.Cert, address)
	if server.CA == "" {
		return client.asFlags()
	}
	return append(client.asFlags(), "--tls-cert", "YOUR-CERT.pem", "--tls-key", "YOUR-KEY.pem")
}

// certifiedName returns a name that the certificate in a file is for. It is empty if the address's own host will do, or if there is none.
func certifiedName(path, address string) string {
	content, _ := os.ReadFile(path) // the port has reported any error
	block, rest := pem.Decode(content)
	for block != nil && block.Type != "CERTIFICATE" {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return ""
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	host, _, _ := net.SplitHostPort(address)
	switch {
	case err != nil || certificate.VerifyHostname(host) == nil:
		return ""
	case len(certificate.DNSNames) > 0:
		return strings.Replace(certificate.DNSNames[0], "*", "any", 1)
	case len(certificate.IPAddresses) > 0:
		return certificate.IPAddresses[0].String()
	}
	return ""
}

// connectInProcess returns a client that can only read, and that needs neither a port nor a certificate.
func connectInProcess(s *service.Service) (client api.CollectorServiceClient, disconnect func(), err error) {
	const pipeSize = 256 << 10
	pipe := bufconn.Listen(pipeSize)
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }
	conn, err := rpc.Dial(defaultAddress, rpc.Security{}, grpc.WithContextDialer(dial))
	if err != nil {
		return nil, nil, err
	}
	server := grpc.NewServer()
	s.RegisterReadOnly(server)
	go func() { _ = server.Serve(pipe) }() // ends with Stop
	return api.NewCollectorServiceClient(conn), func() {
		_ = conn.Close() // fails only if it is closed already
		server.Stop()
	}, nil
}
