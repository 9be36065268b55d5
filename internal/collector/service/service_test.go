package service

import (
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/rpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

var check = testkit.Check

// serve starts a collector that has room for one stream, and connects to its service.
func serve(t *testing.T) *grpc.ClientConn {
	const ringSize = 1 << 20
	link := engine.NewMemory(1<<20, true)
	c, err := collector.Start(collector.Config{RingSize: ringSize, MaxMemory: ringSize}, link)
	check(t, err)

	const anyPort = "127.0.0.1:0"
	server, err := rpc.NewServer(anyPort, rpc.Security{}, MaxRequest)
	check(t, err)
	listener, err := rpc.Listen(anyPort)
	check(t, err)
	New(c).Register(server)
	go func() { _ = server.Serve(listener) }()

	conn, err := rpc.Dial(listener.Addr().String(), rpc.Security{})
	check(t, err)
	t.Cleanup(func() {
		check(t, conn.Close())
		server.Stop()
		check(t, c.Close())
		check(t, link.Close())
	})
	return conn
}

func request(name string) *api.OpenStreamRequest {
	return &api.OpenStreamRequest{RequestId: "first", Source: &api.Source{
		Switch:    name,
		Form:      api.Form_FORM_V2_IPV4,
		Transport: api.Transport_TRANSPORT_UC,
		Mac:       "02:00:00:00:00:01",
		Address:   "192.0.2.1",
	}}
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, not %v", err, want)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	client := api.NewCollectorServiceClient(serve(t))
	for says, spoil := range map[string]func(*api.OpenStreamRequest){
		"name is needed":   func(r *api.OpenStreamRequest) { r.Source = nil },
		"too long":         func(r *api.OpenStreamRequest) { r.Source.Switch = strings.Repeat("a", 256) },
		"request_id":       func(r *api.OpenStreamRequest) { r.RequestId = "" },
		"source.form":      func(r *api.OpenStreamRequest) { r.Source.Form = 9 },
		"source.transport": func(r *api.OpenStreamRequest) { r.Source.Transport = 9 },
		"source.mac":       func(r *api.OpenStreamRequest) { r.Source.Mac = "02" },
		"source.address":   func(r *api.OpenStreamRequest) { r.Source.Address = "2001:db8::1" },
		"source.vlan":      func(r *api.OpenStreamRequest) { r.Source.Vlan = 1 << 16 },
	} {
		req := request("a")
		spoil(req)
		_, err := client.OpenStream(t.Context(), req)
		testkit.Says(t, err, says)
		wantCode(t, err, codes.InvalidArgument)
	}
}

func TestEachRefusalHasItsCode(t *testing.T) {
	client := api.NewCollectorServiceClient(serve(t))
	opened, err := client.OpenStream(t.Context(), request("a"))
	check(t, err)

	reused := request("a")
	reused.Source.Vlan = 7
	_, err = client.OpenStream(t.Context(), reused)
	wantCode(t, err, codes.AlreadyExists)

	_, err = client.OpenStream(t.Context(), request("b"))
	wantCode(t, err, codes.ResourceExhausted)

	_, err = client.CloseStream(t.Context(), &api.CloseStreamRequest{Epoch: opened.GetTarget().GetEpoch() + 1})
	wantCode(t, err, codes.NotFound)

	_, err = client.OpenStream(t.Context(), request(strings.Repeat("a", MaxRequest)))
	wantCode(t, err, codes.ResourceExhausted)
}

func TestHealthAndReflectionAreOn(t *testing.T) {
	const name = "ringtap.v1.CollectorService"
	conn := serve(t)

	health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: name})
	check(t, err)
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("its health is %v", health.GetStatus())
	}

	info, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	check(t, err)
	check(t, info.Send(&reflection.ServerReflectionRequest{MessageRequest: new(reflection.ServerReflectionRequest_ListServices)}))
	list, err := info.Recv()
	check(t, err)
	if !strings.Contains(list.String(), name) {
		t.Errorf("reflection lists %v", list)
	}
}
