package main

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/platform/smc"
	"github.com/ringtap/ringtap/internal/query/scan"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// answerTimeout is how long a collector may take to give its status, or to begin a feed.
const answerTimeout = 5 * time.Second

// remotes is the running collectors that a command is about, as its flags describe them.
type remotes struct {
	addresses []string
	security  rpc.Security
	useSMC    bool
	// isDefault reports whether the addresses are a default, and not the user's.
	isDefault func() bool
}

// flags adds the flags. Unless initial is empty, it is the collector if none is named.
func (r *remotes) flags(f *pflag.FlagSet, initial string) {
	cli.RepeatedFlag(f, &r.addresses, "collector", initial, "the `HOST:PORT` of a collector's service; repeat it for more")
	r.isDefault = func() bool { return initial != "" && !f.Changed("collector") }
	f.BoolVar(&r.useSMC, "smc", false, "connect by SMC-R where both hosts can")
	cli.ClientSecurity(f, &r.security)
}

// dial returns a client for each collector, which connects on first use and lasts until ctx ends.
func (r *remotes) dial(ctx context.Context) (all []*remote, err error) {
	if r.isDefault() {
		r.use(findInstalled())
	}
	if len(r.addresses) > scan.MaxSources {
		return nil, fmt.Errorf("%d collectors are too many: name at most %d", len(r.addresses), scan.MaxSources)
	}
	for _, address := range r.addresses {
		one := &remote{address: address}
		var options []grpc.DialOption
		if r.useSMC {
			options = append(options, grpc.WithContextDialer(one.dialSMC))
		}
		one.conn, err = rpc.Dial(address, r.security, options...)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = one.conn.Close() }) // fails only if it is closed already
		all = append(all, one)
	}
	return all, nil
}

// remote is one running collector.
type remote struct {
	address string
	conn    *grpc.ClientConn
	socket  atomic.Pointer[net.Conn] // the latest, with SMC
}

func (r *remote) dialSMC(ctx context.Context, address string) (net.Conn, error) {
	conn, err := smc.Dial(ctx, address)
	if err == nil {
		r.socket.Store(&conn)
	}
	return conn, err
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
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	status, err := api.NewCollectorServiceClient(r.conn).GetStatus(ctx, req)
	return status, r.explain(err)
}

// source returns the collector's history.
func (r *remote) source() scan.Source {
	explain := func(err error) error {
		if status.Code(err) == codes.Unimplemented {
			return fmt.Errorf("%s has no query service: upgrade the collector there, or correct the address", r.address)
		}
		return r.explain(err)
	}
	return scan.Remote(&scan.Collector{Address: r.address, Client: api.NewQueryServiceClient(r.conn), Explain: explain})
}
