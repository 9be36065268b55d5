package p4rt

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// leaveTimeout is how long a client that withdraws its bid waits for the switch to end the stream channel.
const leaveTimeout = time.Second

// Arbitrate bids to be the device's primary controller, and waits for the first
// answer. The bid stands until leave is called or ctx ends; leave waits until
// the switch has seen it go, so that the election id can be used again.
func (c *Client) Arbitrate(ctx context.Context) (leave func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	timeout := time.AfterFunc(callTimeout, cancel)
	channel, err := c.bid(ctx)
	inTime := timeout.Stop()
	if !inTime {
		err = status.Error(codes.DeadlineExceeded, "no answer to arbitration")
	}
	if err != nil {
		cancel()
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		c.followArbitration(channel)
	}()
	leave = func() {
		defer cancel()
		timeout := time.AfterFunc(leaveTimeout, cancel)
		defer timeout.Stop()
		_ = channel.CloseSend() // never fails
		<-ended
	}
	return leave, nil
}

// bid opens the stream channel, sends the election id, and waits for the answer.
func (c *Client) bid(ctx context.Context) (p4.P4Runtime_StreamChannelClient, error) {
	channel, err := c.rpc.StreamChannel(ctx)
	if err != nil {
		return nil, err
	}
	bid := &p4.MasterArbitrationUpdate{DeviceId: c.id.Device, ElectionId: c.election}
	if c.id.Role != "" {
		bid.Role = &p4.Role{Name: c.id.Role}
	}
	request := &p4.StreamMessageRequest{Update: &p4.StreamMessageRequest_Arbitration{Arbitration: bid}}
	_ = channel.Send(request) // if this fails, Recv gives the reason
	return channel, c.receiveArbitration(channel)
}

// followArbitration takes arbitration updates until the stream channel ends.
func (c *Client) followArbitration(channel p4.P4Runtime_StreamChannelClient) {
	for {
		if err := c.receiveArbitration(channel); err != nil {
			c.channelErr.Store(&err)
			return
		}
	}
}

// receiveArbitration waits for the next arbitration update, and stores it.
// It skips packets and digests, which are for another controller.
func (c *Client) receiveArbitration(channel p4.P4Runtime_StreamChannelClient) error {
	for {
		message, err := channel.Recv()
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Unavailable, "it ended the session")
		}
		if err != nil {
			return err
		}
		update := message.GetArbitration()
		if update != nil {
			c.arbitration.Store(update)
			return nil
		}
	}
}

// Primary reports whether the client may write, or why its stream channel has ended.
func (c *Client) Primary() (bool, error) {
	ended := c.channelErr.Load()
	if ended != nil {
		return false, *ended
	}
	update := c.arbitration.Load()
	return update != nil && codes.Code(update.GetStatus().GetCode()) == codes.OK, nil
}

// Leader returns the election id of the primary, if that is another controller.
// It gives an id of more than 64 bits as the largest uint64.
func (c *Client) Leader() (election uint64, ok bool) {
	update := c.arbitration.Load()
	election = update.GetElectionId().GetLow()
	if update.GetElectionId().GetHigh() != 0 {
		election = math.MaxUint64
	}
	return election, codes.Code(update.GetStatus().GetCode()) == codes.AlreadyExists
}
