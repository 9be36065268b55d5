package p4rt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	callTimeout     = 5 * time.Second
	pipelineTimeout = 2 * time.Minute // a Tofino resets its ports to load one
)

// ErrNoPipeline means that the switch has no program loaded.
var ErrNoPipeline = errors.New("the switch has no program loaded")

// Identity says who a client is, and to which of a server's devices it speaks.
type Identity struct {
	Device   uint64
	Election uint64
	Role     string
}

// Client speaks to one device. It can read at once, and write after Arbitrate.
type Client struct {
	rpc      p4.P4RuntimeClient
	id       Identity
	election *p4.Uint128

	verdict atomic.Pointer[p4.MasterArbitrationUpdate]
	ended   atomic.Pointer[error]
}

// NewClient returns a client on conn, which stays the caller's to close.
func NewClient(conn grpc.ClientConnInterface, id Identity) *Client {
	return &Client{rpc: p4.NewP4RuntimeClient(conn), id: id, election: &p4.Uint128{Low: id.Election}}
}

// Arbitrate bids to be the device's primary controller, and waits for the first
// answer. The bid stands until leave is called or ctx ends; leave waits until
// the switch has seen it go, so that the election id can be used again.
func (c *Client) Arbitrate(ctx context.Context) (leave func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	late := time.AfterFunc(callTimeout, cancel)
	stream, err := c.bid(ctx)
	if !late.Stop() {
		err = status.Error(codes.DeadlineExceeded, "no answer to arbitration")
	}
	if err != nil {
		cancel()
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		var err error
		for err == nil {
			err = c.awaitVerdict(stream)
		}
		c.ended.Store(&err)
	}()
	return func() {
		defer cancel()
		defer time.AfterFunc(time.Second, cancel).Stop()
		_ = stream.CloseSend() // never fails
		<-done
	}, nil
}

func (c *Client) bid(ctx context.Context) (p4.P4Runtime_StreamChannelClient, error) {
	stream, err := c.rpc.StreamChannel(ctx)
	if err != nil {
		return nil, err
	}
	bid := &p4.MasterArbitrationUpdate{DeviceId: c.id.Device, ElectionId: c.election}
	if c.id.Role != "" {
		bid.Role = &p4.Role{Name: c.id.Role}
	}
	_ = stream.Send(&p4.StreamMessageRequest{Update: &p4.StreamMessageRequest_Arbitration{Arbitration: bid}}) // Recv has the reason
	return stream, c.awaitVerdict(stream)
}

// awaitVerdict passes over packets and digests, which are for another controller.
func (c *Client) awaitVerdict(stream p4.P4Runtime_StreamChannelClient) error {
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Unavailable, "it ended the session")
		} else if err != nil {
			return err
		}
		verdict := message.GetArbitration()
		if verdict == nil {
			continue
		}
		c.verdict.Store(verdict)
		return nil
	}
}

// Primary reports whether the client may write, or why its session has ended.
func (c *Client) Primary() (bool, error) {
	if err := c.ended.Load(); err != nil {
		return false, *err
	}
	verdict := c.verdict.Load()
	return verdict != nil && codes.Code(verdict.GetStatus().GetCode()) == codes.OK, nil
}

// Leader returns the election id of the primary, if that is another controller.
func (c *Client) Leader() (election uint64, ok bool) {
	verdict := c.verdict.Load()
	if election = verdict.GetElectionId().GetLow(); verdict.GetElectionId().GetHigh() != 0 {
		election = math.MaxUint64
	}
	return election, codes.Code(verdict.GetStatus().GetCode()) == codes.AlreadyExists
}

// Pipeline returns the P4Info and cookie of the loaded program, or ErrNoPipeline.
func (c *Client) Pipeline(ctx context.Context) (*p4.ForwardingPipelineConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.rpc.GetForwardingPipelineConfig(ctx, &p4.GetForwardingPipelineConfigRequest{
		DeviceId: c.id.Device, ResponseType: p4.GetForwardingPipelineConfigRequest_P4INFO_AND_COOKIE,
	})
	if status.Code(err) == codes.FailedPrecondition || err == nil && resp.GetConfig().GetP4Info() == nil {
		return nil, ErrNoPipeline
	}
	return resp.GetConfig(), err
}

// SetPipeline loads a program, which clears every table.
func (c *Client) SetPipeline(ctx context.Context, config *p4.ForwardingPipelineConfig) error {
	ctx, cancel := context.WithTimeout(ctx, pipelineTimeout)
	defer cancel()
	_, err := c.rpc.SetForwardingPipelineConfig(ctx, &p4.SetForwardingPipelineConfigRequest{
		DeviceId: c.id.Device, Role: c.id.Role, ElectionId: c.election,
		Action: p4.SetForwardingPipelineConfigRequest_VERIFY_AND_COMMIT, Config: config,
	})
	return err
}

// Read returns the entities that match any of the queries.
func (c *Client) Read(ctx context.Context, queries ...*p4.Entity) ([]*p4.Entity, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := c.rpc.Read(ctx, &p4.ReadRequest{DeviceId: c.id.Device, Role: c.id.Role, Entities: queries})
	var entities []*p4.Entity
	for err == nil {
		var resp *p4.ReadResponse
		resp, err = stream.Recv()
		entities = append(entities, resp.GetEntities()...)
	}
	if errors.Is(err, io.EOF) {
		return entities, nil
	}
	return nil, err
}

// Update is one change to a switch, with words for it.
type Update struct {
	Type   p4.Update_Type
	Entity *p4.Entity
	What   string
}

func (u Update) String() string {
	verbs := map[p4.Update_Type]string{p4.Update_INSERT: "add", p4.Update_MODIFY: "change", p4.Update_DELETE: "delete"}
	return verbs[u.Type] + " " + u.What
}

// UpdateError is a switch's refusal of one update.
type UpdateError struct {
	Update  Update
	Code    codes.Code
	Message string
}

func (e *UpdateError) Error() string {
	return fmt.Sprintf("cannot %v: %s (%v)", e.Update, e.Message, e.Code)
}

// Write sends a batch, which is not atomic, and returns the updates that took
// effect. Its error joins an UpdateError for each of the others, unless the
// call failed as a whole.
func (c *Client) Write(ctx context.Context, updates ...Update) (done []Update, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req := &p4.WriteRequest{DeviceId: c.id.Device, Role: c.id.Role, ElectionId: c.election}
	for _, u := range updates {
		req.Updates = append(req.Updates, &p4.Update{Type: u.Type, Entity: u.Entity})
	}
	if _, err = c.rpc.Write(ctx, req); err == nil {
		return updates, nil
	}
	details := status.Convert(err).Details()
	if len(details) != len(updates) {
		return nil, err
	}
	var failures []error
	for i, detail := range details {
		outcome, ok := detail.(*p4.Error)
		if !ok {
			return nil, err
		}
		if code := codes.Code(outcome.GetCanonicalCode()); code != codes.OK {
			failures = append(failures, &UpdateError{Update: updates[i], Code: code, Message: outcome.GetMessage()})
		} else {
			done = append(done, updates[i])
		}
	}
	return done, errors.Join(failures...)
}
