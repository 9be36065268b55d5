package main

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/platform/smc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const statusTimeout = 5 * time.Second

// remote is a running collector.
type remote struct {
	address  string
	security rpc.Security
	useSMC   bool
	socket   atomic.Pointer[net.Conn] // the latest, with SMC
}

func (r *remote) flags(f *pflag.FlagSet) {
	f.StringVar(&r.address, "collector", defaultAddress, "the `HOST:PORT` of the collector's service")
	f.BoolVar(&r.useSMC, "smc", false, "connect by SMC-R where both hosts can")
	cli.ClientSecurity(f, &r.security)
}

func (r *remote) dial() (*grpc.ClientConn, error) {
	if !r.useSMC {
		return rpc.Dial(r.address, r.security)
	}
	return rpc.Dial(r.address, r.security, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := smc.Dial(ctx, address)
		if err == nil {
			r.socket.Store(&conn)
		}
		return conn, err
	}))
}

// protocol says what the connection runs on, once a call has been answered.
func (r *remote) protocol() string {
	conn := r.socket.Load()
	if conn != nil {
		return smc.Describe(*conn).String()
	}
	return "TCP"
}

func (r *remote) explain(err error) error {
	return rpc.Explain(err, "the collector", r.address, "start `collector serve`")
}

func (r *remote) status(ctx context.Context, req *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	conn, err := r.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close() //nolint:errcheck // fails only if it is closed already
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := api.NewCollectorServiceClient(conn).GetStatus(ctx, req)
	return status, r.explain(err)
}
