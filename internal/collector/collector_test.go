package collector

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/rpc"
	"github.com/ringtap/ringtap/internal/testkit"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

var check = testkit.Check

type fixture struct {
	*testing.T
	*Collector
	link *engine.Memory
}

func start(t *testing.T, config Config) fixture {
	if config.RingSize == 0 {
		config.RingSize = 1 << 20
	}
	link := engine.NewMemory(1<<20, true)
	c, err := Start(config, link)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()); check(t, link.Close()) })
	return fixture{t, c, link}
}

func request(name string) *api.OpenStreamRequest {
	return &api.OpenStreamRequest{RequestId: "first", Source: &api.Source{
		Switch: name, Form: api.Form_FORM_V2_IPV4, Transport: api.Transport_TRANSPORT_UC, Mac: "02:00:00:00:00:01", Address: "192.0.2.1",
	}}
}

func (f fixture) mustOpen(name string) *api.OpenStreamResponse {
	f.Helper()
	s, err := f.OpenStream(f.Context(), request(name))
	check(f, err)
	return s
}

// send writes count records from first on, each of a UDP flow of its own.
func (f fixture) send(s *api.OpenStreamResponse, first, count int) {
	to := s.GetTarget()
	path := roce.Path{Form: roce.V2IPv4, DstMAC: roce.MAC{2, 0, 0, 0, 0, 2}, Src: netip.MustParseAddr("192.0.2.1"), Dst: netip.MustParseAddr(to.GetAddress())}
	for n := first; n < first+count; n++ {
		var r store.Record
		r.Set(&store.Fields{Seq: uint32(n), Proto: 17, IPHeader: testkit.IPv4(1, 2, 17, 0, nil), TransportHeader: testkit.UDP(uint16(n), 53, 0)})
		r.Seal(to.GetEpoch())
		f.link.Send([][]byte{path.AppendWrite(nil, roce.Write{
			Transport: roce.UC, DestQP: to.GetQp(), PSN: roce.PSN(to.GetFirstPsn()).Add(n), RKey: s.GetRkey(), VA: to.GetVa() + uint64(n)%to.GetSlots()*store.RecordSize,
		}, r[:])})
	}
}

func (f fixture) mustClose(s *api.OpenStreamResponse, sent *uint64) *api.Ledger {
	f.Helper()
	closed, err := f.CloseStream(f.Context(), &api.CloseStreamRequest{Epoch: s.GetTarget().GetEpoch(), FinalSent: sent})
	check(f, err)
	return closed.GetStream().GetLedger()
}

func TestOpenAndCloseAreSafeToRetry(t *testing.T) {
	f := start(t, Config{})
	s := f.mustOpen("a")
	if to := s.GetTarget(); !proto.Equal(s, f.mustOpen("a")) || to.GetVa()%(4<<30) != 0 || to.GetSlots() != 8192 || to.GetEpoch() == 0 {
		t.Error(to)
	}
	f.send(s, 0, 10)
	if l := f.mustClose(s, new(uint64(12))); !proto.Equal(l, f.mustClose(s, nil)) || !l.GetExact() || l.GetCollected() != 10 || l.GetLost() != 2 {
		t.Error(l)
	}
}

func TestManyStreamsKeepTheirOwnBooks(t *testing.T) {
	f := start(t, Config{Readers: 2})
	var streams []*api.OpenStreamResponse
	for i := range 64 {
		streams = append(streams, f.mustOpen(fmt.Sprint("switch ", i)))
	}
	for round := range 10 {
		for i, s := range streams {
			f.send(s, round*i, i)
		}
	}
	for i, s := range streams {
		if l := f.mustClose(s, nil); l.GetCollected() != uint64(10*i) || l.GetLost() != 0 || l.GetExact() {
			t.Errorf("stream %d: %v", i, l)
		}
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	f := start(t, Config{})
	for says, spoil := range map[string]func(*api.OpenStreamRequest){
		"name is needed": func(r *api.OpenStreamRequest) { r.Source = nil },
		"too long":       func(r *api.OpenStreamRequest) { r.Source.Switch = strings.Repeat("a", 256) },
		"request_id":     func(r *api.OpenStreamRequest) { r.RequestId = "" },
		"source.form":    func(r *api.OpenStreamRequest) { r.Source.Form = 9 },
		"source.mac":     func(r *api.OpenStreamRequest) { r.Source.Mac = "02" },
		"source.address": func(r *api.OpenStreamRequest) { r.Source.Address = "2001:db8::1" },
		"source.vlan":    func(r *api.OpenStreamRequest) { r.Source.Vlan = 1 << 16 },
	} {
		req := request("a")
		spoil(req)
		_, err := f.OpenStream(t.Context(), req)
		if testkit.Says(t, err, says); status.Code(err) != codes.InvalidArgument {
			t.Error(err)
		}
	}
}

func TestAStreamPastMaxMemoryIsRefusedAndTheOthersGoOn(t *testing.T) {
	f := start(t, Config{MaxMemory: 5 << 19})
	a, _ := f.mustOpen("a"), f.mustOpen("b")
	_, err := f.OpenStream(t.Context(), request("c"))
	testkit.Says(t, err, "2 rings hold 2MiB", "another of 1MiB", "--max-memory 2.5MiB")
	if f.send(a, 0, 5); f.mustClose(a, nil).GetCollected() != 5 {
		t.Error("a stream suffered")
	}
	f.mustOpen("c")
}

func TestAnAbandonedStreamIsReaped(t *testing.T) {
	f := start(t, Config{ReapAfter: 50 * time.Millisecond})
	f.mustOpen("a")
	testkit.Eventually(t, func() error {
		if s := f.Status(0).GetStreams()[0]; s.GetState() != api.StreamState_STREAM_STATE_CLOSED || s.GetLedger().GetExact() {
			return fmt.Errorf("%v", s)
		}
		return nil
	})
}

func TestHealthAndReflectionAreOn(t *testing.T) {
	server, err := rpc.NewServer("127.0.0.1:0", rpc.Security{}, MaxRequest)
	check(t, err)
	listener, err := rpc.Listen("127.0.0.1:0")
	check(t, err)
	start(t, Config{}).Register(server)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := rpc.Dial(listener.Addr().String(), rpc.Security{})
	check(t, err)
	defer func() { check(t, conn.Close()) }()

	const service = "ringtap.v1.CollectorService"
	health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
	check(t, err)
	mirror, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	check(t, err)
	check(t, mirror.Send(&reflection.ServerReflectionRequest{MessageRequest: new(reflection.ServerReflectionRequest_ListServices)}))
	if list, err := mirror.Recv(); err != nil || !strings.Contains(list.String(), service) || health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Error(list, health, err)
	}
	_, err = api.NewCollectorServiceClient(conn).OpenStream(t.Context(), request(strings.Repeat("a", MaxRequest)))
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a request past the limit got %v", err)
	}
}
