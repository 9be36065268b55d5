package collector

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/rpc"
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

func stored(t *testing.T, dir string) (records map[string][]uint64, gap store.Gap, ledgers []store.ClosedStream) {
	h, err := store.OpenHistory(dir)
	check(t, err)
	records = map[string][]uint64{}
	check(t, h.Scan(time.Time{}, time.Time{}, func(b *store.Batch) error {
		for i := range b.Len() {
			records[b.Switch] = append(records[b.Switch], b.First+uint64(i))
		}
		gap.Add(b.Gap)
		return nil
	}))
	ledgers, err = h.ClosedStreams()
	check(t, err)
	return records, gap, ledgers
}

func TestTheHistoryKeepsOnlyWhatIsChosen(t *testing.T) {
	dir := t.TempDir()
	f := start(t, Config{HistoryDir: dir, KeepSwitches: []string{"a"}, KeepFlows: 4})
	for _, name := range []string{"a", "b"} {
		s := f.mustOpen(name)
		f.send(s, 0, 2000)
		f.send(s, 2001, 2000)
		if l := f.mustClose(s, new(uint64(4001))); l.GetUnstored() != 0 {
			t.Error(l)
		}
	}
	records, gap, ledgers := stored(t, dir)
	if n := len(records["a"]); len(records) != 1 || n < 900 || n > 1100 || gap != (store.Gap{Lost: 2, Skipped: uint64(8000 - n)}) || len(ledgers) != 2 {
		t.Errorf("%d records of %d switches, %+v, %d ledgers", n, len(records), gap, len(ledgers))
	}
}

// A copy of a live collector's directory is what a kill leaves.
func TestARingIsRecoveredOnce(t *testing.T) {
	for _, checkpointed := range []bool{false, true} {
		live, left := t.TempDir(), t.TempDir()
		f := start(t, Config{HistoryDir: live, RingDir: live + "/rings"})
		<-f.recovered
		s := f.mustOpen("a")
		f.send(s, 0, 100)
		f.Settle(map[uint32]uint64{s.GetTarget().GetEpoch(): 100})
		f.history.Flush()
		for checkpointed {
			if _, err := os.Stat(f.checkpointPath()); err == nil {
				break
			}
			time.Sleep(10 * time.Millisecond)
		}
		check(t, os.CopyFS(left, os.DirFS(live)))
		f.send(s, 105, 95)
		f.link.Flush()
		ring, err := os.ReadFile(f.openStreams()[0].ringPath)
		check(t, err)

		for range 2 { // the second time as if the first had been killed before it retired the file
			check(t, os.WriteFile(ringPath(left+"/rings", "a", s.GetTarget().GetEpoch()), ring, 0o600))
			next := start(t, Config{HistoryDir: left, RingDir: left + "/rings"})
			check(t, next.Close())
			records, gap, ledgers := stored(t, left)
			if len(records["a"]) != 195 || gap != (store.Gap{Lost: 5}) || len(ledgers) != 1 || ledgers[0].Exact || ledgers[0].Collected != 195 || ledgers[0].Missing[0] != (store.Range{100, 104}) {
				t.Fatalf("checkpointed %v: %d records, %+v, %+v", checkpointed, len(records["a"]), gap, ledgers)
			}
			check(t, os.Truncate(lastSegment(t, left), withoutLedger(t, left)))
			check(t, os.RemoveAll(left+"/"+checkpointName))
		}
	}
}

func lastSegment(t *testing.T, dir string) string {
	paths, err := filepath.Glob(dir + "/*.rts")
	check(t, err)
	return paths[len(paths)-1]
}

// withoutLedger returns where the last segment's records end.
func withoutLedger(t *testing.T, dir string) (size int64) {
	h, err := store.OpenHistory(dir)
	check(t, err)
	check(t, h.Blocks(store.Selection{}, func(b store.Block) error {
		if b.Len() > 0 {
			size = b.End().Offset
		}
		return nil
	}))
	return size
}
