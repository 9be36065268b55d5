package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/rpc"
)

// readerAccess is how `collector serve` treats clients that only read.
type readerAccess struct {
	query    service.QueryConfig
	listen   string
	security rpc.Security
}

func (r *readerAccess) flags(f *pflag.FlagSet) {
	cli.Flag(f, &r.query.CPU, "query-cpu", "50%", "the `share` of one core that all remote questions together may take", parseCPUShare)
	cli.Flag(f, &r.query.MaxQuestions, "max-questions", "32", "the `number` of remote questions to answer at once", conf.Within(0, 1024))
	f.StringVar(&r.listen, "read-listen", "", "also serve at this `HOST:PORT`, where clients cannot open or close a stream")
	f.StringVar(&r.security.Cert, "read-tls-cert", "", "that port's certificate, as a PEM `file` (default: --tls-cert)")
	f.StringVar(&r.security.Key, "read-tls-key", "", "that certificate's key, as a PEM `file`")
	f.StringVar(&r.security.CA, "read-tls-ca", "",
		"take only clients there with a certificate from the CA in this PEM `file` (default: --tls-ca)")
}

func parseCPUShare(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.ParseFloat(number, 64)
	inRange := percent >= 1 && percent <= 100
	if !isPercent || err != nil || !inRange {
		return 0, fmt.Errorf("%q is not a share of a core: use 1%% to 100%%", text)
	}
	return percent / 100, nil
}

// prepare takes the security settings that were not given from those of the main port, and checks them.
func (r *readerAccess) prepare(main rpc.Security) error {
	own := r.security
	if r.listen == "" && own != (rpc.Security{}) {
		return errors.New("the --read-tls-* settings are for a read-only port: give --read-listen")
	}
	if r.listen == "" {
		return nil
	}
	r.security = main
	r.security.CA = cmp.Or(own.CA, main.CA)
	if own.Cert != "" || own.Key != "" {
		r.security.Cert = own.Cert
		r.security.Key = own.Key
	}
	if err := rpc.CheckServer(r.listen, r.security); err != nil {
		return fmt.Errorf("--read-listen: %w", err)
	}
	return nil
}

// start serves the read-only port, if there is one, until stop is called.
func (r *readerAccess) start(adapter *service.Service) (address string, stop func() error, err error) {
	if r.listen == "" {
		return "", func() error { return nil }, nil
	}
	server, err := rpc.NewServer(r.listen, r.security, service.MaxRequest, rpc.DropSilentClientsAfter(service.MaxSilence))
	if err != nil {
		return "", nil, err
	}
	listener, err := rpc.Listen(r.listen)
	if err != nil {
		return "", nil, err
	}
	adapter.RegisterReadOnly(server)

	serving, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- cli.Serve(serving, server, listener) }()
	return listener.Addr().String(), func() error {
		cancel()
		return <-ended
	}, nil
}
