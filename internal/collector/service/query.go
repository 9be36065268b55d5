package service

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/metrics"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// Items are gathered until they fill a response, or have waited for gatherTime.
	responseSize = 64 << 10
	gatherTime   = 100 * time.Millisecond
)

// QueryConfig configures a Query.
type QueryConfig struct {
	// Dir is the history, or empty if the collector keeps none. ExportedTo is where the collector exports it, if anywhere.
	Dir, ExportedTo string
	// CPU is the share of one core that all questions together may take.
	CPU float64
	// MaxQuestions is how many are answered at once.
	MaxQuestions int
}

// Query implements the API's QueryService.
type Query struct {
	api.UnimplementedQueryServiceServer

	config QueryConfig
	asking chan struct{} // has an element for each question that is being answered
	budget *budget
	server scan.Server // guarded by the budget's turn

	refused, sent atomic.Uint64
}

// NewQuery returns the query service of a collector that has this status.
func NewQuery(config QueryConfig, status func() books.Status) *Query {
	collection := &strain{status: status}
	return &Query{config: config, asking: make(chan struct{}, config.MaxQuestions), budget: newBudget(config.CPU, collection.isStrained)}
}

// Metrics returns the service's metrics.
func (q *Query) Metrics() metrics.Func {
	return func(m metrics.Sink) {
		m.Gauge("query_questions", "Remote questions that are being answered.", float64(len(q.asking)))
		m.Counter("query_refused_total", "Remote questions that were refused because too many were being answered.", q.refused.Load())
		m.Counter("query_sent_bytes_total", "Bytes of answers to remote questions.", q.sent.Load())
	}
}

// Scan implements the API.
func (q *Query) Scan(message *api.ScanRequest, stream grpc.ServerStreamingServer[api.ScanResponse]) error {
	return answer(q, stream, func(source scan.Source, out *reply[api.ScanResponse]) error {
		req, err := scan.ParseRequest(message)
		if err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		gathered := gatherer{response: new(api.ScanResponse), since: time.Now()}
		return q.server.Scan(source, req, func(items []*api.ScanItem) error {
			due, bytes := gathered.add(items)
			q.sent.Add(uint64(bytes))
			return out.send(due, bytes)
		})
	})
}

// gatherer puts items together in responses.
type gatherer struct {
	response *api.ScanResponse
	size     int
	since    time.Time
}

// add returns the responses that are due, and the bytes that the items take.
func (g *gatherer) add(items []*api.ScanItem) (due []*api.ScanResponse, bytes int) {
	for _, item := range items {
		size := proto.Size(item)
		bytes += size
		g.size += size
		g.response.Items = append(g.response.Items, item)
		if g.size >= responseSize || item.GetEnding() != nil || time.Since(g.since) >= gatherTime {
			due = append(due, g.response)
			*g = gatherer{response: new(api.ScanResponse), since: time.Now()}
		} else if item.GetBlock() != nil {
			item.GetBlock().Piece = slices.Clone(item.GetBlock().GetPiece()) // it waits while the next block is read
		}
	}
	return due, bytes
}

// Describe implements the API.
func (q *Query) Describe(req *api.DescribeRequest, stream grpc.ServerStreamingServer[api.DescribeResponse]) error {
	return answer(q, stream, func(source scan.Source, out *reply[api.DescribeResponse]) error {
		history, err := store.OpenHistory(q.config.Dir)
		if err != nil {
			return err
		}
		response := &api.DescribeResponse{HistoryId: history.ID(), ExportedTo: q.config.ExportedTo}
		var extent scan.Extent
		if req.GetWithExtent() {
			extent, err = source.HistoryExtent(req.GetWithSwitches(), func() error { return out.send(nil, 0) })
		}
		if err != nil {
			return err
		}
		if extent.Records > 0 {
			response.Records = extent.Records
			response.FirstNs = extent.First.UnixNano()
			response.LastNs = extent.Last.UnixNano()
			response.Switches = extent.Switches
		}
		return out.send([]*api.DescribeResponse{response}, 0)
	})
}

// admit counts a question in, or says why it cannot be answered.
func (q *Query) admit() error {
	if q.config.Dir == "" {
		return status.Error(codes.FailedPrecondition, "it keeps no history: start it with --store, or use `collector tail`")
	}
	if q.config.MaxQuestions == 0 {
		return status.Error(codes.PermissionDenied, "it answers no questions, as its --max-questions is 0: use --store on its host")
	}
	select {
	case q.asking <- struct{}{}:
		return nil
	default:
		q.refused.Add(1)
		const problem = "it is answering %d questions already: try again, or raise its --max-questions"
		return status.Errorf(codes.ResourceExhausted, problem, q.config.MaxQuestions)
	}
}

// answer runs the work of one call, within the budget.
func answer[R any](q *Query, stream grpc.ServerStreamingServer[R], work func(scan.Source, *reply[R]) error) error {
	leave, err := q.Admit()
	if err != nil {
		return err
	}
	defer leave()

	out := &reply[R]{stream: stream, budget: q.budget}
	pulsing, stop := context.WithCancel(stream.Context())
	var pulse sync.WaitGroup
	pulse.Go(func() { out.pulse(pulsing) })
	defer pulse.Wait()
	defer stop()

	if err := out.begin(); err != nil {
		return statusOf(err)
	}
	defer out.end(0)
	source, err := scan.Open(q.config.Dir)
	if err == nil {
		err = work(source, out)
	}
	_, hasCode := status.FromError(err)
	if hasCode {
		return err
	}
	return statusOf(err)
}

// reply is the responses of one call. The call has the budget's turn, except while it sends.
type reply[R any] struct {
	budget  *budget
	hasTurn bool

	mu      sync.Mutex
	stream  grpc.ServerStreamingServer[R]
	hasSent bool // since the last pulse
}

func (r *reply[R]) begin() error {
	err := r.budget.begin(r.stream.Context())
	r.hasTurn = err == nil
	return err
}

func (r *reply[R]) end(bytes int) {
	if r.hasTurn {
		r.budget.end(bytes)
	}
	r.hasTurn = false
}

// send ends a turn that has made some bytes, sends responses, and waits for the next turn. A slow client holds up nobody.
func (r *reply[R]) send(responses []*R, bytes int) error {
	r.end(bytes)
	for _, response := range responses {
		r.mu.Lock()
		r.hasSent = true
		err := r.stream.Send(response)
		r.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return r.begin()
}

// pulse sends an empty response whenever there has been none for a while, until ctx ends.
func (r *reply[R]) pulse(ctx context.Context) {
	for host.Sleep(ctx, scan.Pulse/2) {
		r.mu.Lock()
		if !r.hasSent {
			_ = r.stream.Send(new(R)) // if the client has gone, the call finds that out too
		}
		r.hasSent = false
		r.mu.Unlock()
	}
}
