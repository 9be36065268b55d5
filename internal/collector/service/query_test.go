package service

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// storedRecords take 4 MiB, which is far more than a stalled client's window.
const storedRecords = 32768

func rawHistory(t *testing.T) string {
	dir := t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true, Raw: true})
	check(t, err)
	b := store.Batch{Switch: "leaf", Epoch: 1, Records: make([]byte, storedRecords*store.RecordSize)}
	for i := range b.Len() {
		b.Record(i).Set(&store.Fields{Seq: uint32(i)})
	}
	w.Append(&b)
	check(t, w.Close())
	return dir
}

func serveQueries(t *testing.T, config QueryConfig) (*Query, api.QueryServiceClient) {
	config.CPU = 1
	q := NewQuery(config, func() books.Status { return books.Status{} })
	listener, err := rpc.Listen("127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer()
	api.RegisterQueryServiceServer(server, q)
	go func() { _ = server.Serve(listener) }()
	conn, err := rpc.Dial(listener.Addr().String(), rpc.Security{}, grpc.WithStaticStreamWindowSize(64<<10))
	check(t, err)
	t.Cleanup(func() {
		check(t, conn.Close())
		server.Stop()
	})
	return q, api.NewQueryServiceClient(conn)
}

// firstResponse starts a scan, and reads no more than that of it.
func firstResponse(ctx context.Context, client api.QueryServiceClient, req *api.ScanRequest) (*api.ScanResponse, error) {
	stream, err := client.Scan(ctx, req)
	if err != nil {
		return nil, err
	}
	return stream.Recv()
}

func awaitAsking(t *testing.T, q *Query, want int) {
	testkit.Eventually(t, func() error {
		if len(q.asking) != want {
			return fmt.Errorf("%d questions are being answered", len(q.asking))
		}
		return nil
	})
}

func TestAStalledClientHoldsUpNobodyAndItsScanEndsWhenItLeaves(t *testing.T) {
	q, client := serveQueries(t, QueryConfig{Dir: rawHistory(t), MaxQuestions: 2})
	stalled, leave := context.WithCancel(t.Context())
	defer leave()
	_, err := firstResponse(stalled, client, &api.ScanRequest{TakesBlocks: true})
	check(t, err)

	source := scan.Remote(&scan.Collector{Client: client, Explain: func(err error) error { return err }})
	coverage, err := scan.Batches(t.Context(), source, scan.Scope{}, func(*store.Batch) error { return nil })
	if err != nil || coverage.Matched != storedRecords {
		t.Fatalf("got %+v and %v", coverage, err)
	}
	awaitAsking(t, q, 1)

	_, err = firstResponse(stalled, client, new(api.ScanRequest))
	check(t, err)
	_, err = firstResponse(t.Context(), client, new(api.ScanRequest))
	wantCode(t, err, codes.ResourceExhausted)

	leave()
	awaitAsking(t, q, 0)
	// Each stalled scan has read at most two of its four blocks.
	if q.sent.Load() > storedRecords*store.RecordSize*21/10 || len(q.budget.turn) > 0 || q.refused.Load() != 1 {
		t.Errorf("it sent %d bytes, and refused %d", q.sent.Load(), q.refused.Load())
	}
}

func TestAClientThatWaitsForItsTurnHearsFromTheCollector(t *testing.T) {
	q, client := serveQueries(t, QueryConfig{Dir: rawHistory(t), MaxQuestions: 1})
	check(t, q.budget.begin(t.Context()))
	testkit.Returns(t, "the first response", func() {
		response, err := firstResponse(t.Context(), client, new(api.ScanRequest))
		if err != nil || len(response.GetItems()) > 0 {
			t.Errorf("got %v and %v", response, err)
		}
	})
}

func TestAQuestionThatCannotBeAnsweredSaysWhy(t *testing.T) {
	dir := rawHistory(t)
	usual := QueryConfig{Dir: dir, MaxQuestions: 1}
	for _, c := range []struct {
		config QueryConfig
		req    *api.ScanRequest
		code   codes.Code
		says   string
	}{
		{QueryConfig{MaxQuestions: 1}, new(api.ScanRequest), codes.FailedPrecondition, "start it with --store"},
		{QueryConfig{Dir: dir}, new(api.ScanRequest), codes.PermissionDenied, "--max-questions"},
		{QueryConfig{Dir: t.TempDir(), MaxQuestions: 1}, new(api.ScanRequest), codes.Unknown, "holds no history"},
		{usual, &api.ScanRequest{Filter: "port"}, codes.InvalidArgument, "bad filter"},
		{usual, &api.ScanRequest{StepNs: -1}, codes.InvalidArgument, "negative"},
		{usual, &api.ScanRequest{Switches: make([]string, 1025)}, codes.InvalidArgument, "at most 1024"},
		{usual, &api.ScanRequest{Windows: []*api.TimeSpan{{ToNs: 2}, {FromNs: 1}}}, codes.InvalidArgument, "overlap"},
	} {
		_, client := serveQueries(t, c.config)
		_, err := firstResponse(t.Context(), client, c.req)
		wantCode(t, err, c.code)
		testkit.Says(t, err, c.says)
	}
}

func TestAPieceThatWaitsForAResponseIsCopied(t *testing.T) {
	piece := []byte("first")
	g := gatherer{response: new(api.ScanResponse), since: time.Now().Add(time.Hour)}
	g.add([]*api.ScanItem{{Kind: &api.ScanItem_Block{Block: &api.StoredBlock{Piece: piece}}}})
	copy(piece, "later")
	due, _ := g.add([]*api.ScanItem{{Kind: &api.ScanItem_Ending{Ending: new(api.Ending)}}})
	if len(due) != 1 || string(due[0].GetItems()[0].GetBlock().GetPiece()) != "first" {
		t.Errorf("got %v", due)
	}
}
