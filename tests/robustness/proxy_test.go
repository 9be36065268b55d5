package robustness

import (
	"context"
	"net"
	"path"
	"sync"

	"google.golang.org/grpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// proxy passes a controller's calls on to a collector, and lets a test act at the moment of one.
type proxy struct {
	api.UnimplementedCollectorServiceServer
	next api.CollectorServiceClient

	mu            sync.Mutex
	before, after map[string]func() // by method; each runs once
}

// behindProxy makes the controller's config name a proxy in place of the collector.
func (c *collector) behindProxy() *proxy {
	p := &proxy{next: c.service, before: map[string]func(){}, after: map[string]func(){}}
	var listener net.Listener
	check(c.T, c.ns.Do(func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	c.advertised = listener.Addr().String()
	server := grpc.NewServer(grpc.UnaryInterceptor(p.intercept))
	api.RegisterCollectorServiceServer(server, p)
	go func() { _ = server.Serve(listener) }()
	c.Cleanup(server.Stop)
	return p
}

// at sets an action among the proxy's before or after. The channel is closed once the action has run.
func (p *proxy) at(actions map[string]func(), method string, action func()) <-chan struct{} {
	done := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	actions[method] = func() {
		action()
		close(done)
	}
	return done
}

func (p *proxy) act(actions map[string]func(), method string) {
	p.mu.Lock()
	action := actions[method]
	delete(actions, method)
	p.mu.Unlock()
	if action != nil {
		action()
	}
}

func (p *proxy) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, call grpc.UnaryHandler) (any, error) {
	method := path.Base(info.FullMethod)
	p.act(p.before, method)
	resp, err := call(ctx, req)
	if err == nil {
		p.act(p.after, method)
	}
	return resp, err
}

func (p *proxy) OpenStream(ctx context.Context, req *api.OpenStreamRequest) (*api.OpenStreamResponse, error) {
	return p.next.OpenStream(ctx, req)
}

func (p *proxy) SyncSwitch(ctx context.Context, req *api.SyncSwitchRequest) (*api.SyncSwitchResponse, error) {
	return p.next.SyncSwitch(ctx, req)
}

func (p *proxy) CloseStream(ctx context.Context, req *api.CloseStreamRequest) (*api.CloseStreamResponse, error) {
	return p.next.CloseStream(ctx, req)
}

func (p *proxy) GetStatus(ctx context.Context, req *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	return p.next.GetStatus(ctx, req)
}
