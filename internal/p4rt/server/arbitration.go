package server

import (
	"cmp"
	"errors"
	"io"
	"slices"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxBidders is the most controllers that may be connected at once, as on BMv2.
const maxBidders = 16

// bidder is one controller's session. Each role has a primary of its own: the
// bidder with the highest election id.
type bidder struct {
	role     string
	election *p4.Uint128
	verdicts chan *p4.MasterArbitrationUpdate // holds the latest alone
}

func compare(a, b *p4.Uint128) int {
	return cmp.Or(cmp.Compare(a.GetHigh(), b.GetHigh()), cmp.Compare(a.GetLow(), b.GetLow()))
}

// StreamChannel implements P4Runtime.
func (s *Server) StreamChannel(stream p4.P4Runtime_StreamChannelServer) error {
	b := &bidder{verdicts: make(chan *p4.MasterArbitrationUpdate, 1)}
	ended := make(chan error, 1)
	go func() {
		err := s.takeBids(stream, b)
		s.leave(b)
		ended <- err
	}()
	for {
		select {
		case err := <-ended:
			return err
		case verdict := <-b.verdicts:
			// If this fails, so does the next Recv.
			_ = stream.Send(&p4.StreamMessageResponse{Update: &p4.StreamMessageResponse_Arbitration{Arbitration: verdict}})
		}
	}
}

func (s *Server) takeBids(stream p4.P4Runtime_StreamChannelServer, b *bidder) error {
	for {
		message, err := stream.Recv()
		if bid := message.GetArbitration(); bid != nil {
			err = s.bid(b, bid)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *Server) bid(b *bidder, bid *p4.MasterArbitrationUpdate) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkDevice(bid.GetDeviceId()); err != nil {
		return err
	}
	role, known := bid.GetRole().GetName(), slices.Contains(s.bidders, b)
	switch {
	case known && role != b.role:
		return status.Error(codes.FailedPrecondition, "a session cannot change its role")
	case !known && len(s.bidders) == maxBidders:
		return status.Error(codes.ResourceExhausted, "too many controllers are connected")
	case slices.ContainsFunc(s.bidders, func(o *bidder) bool {
		return o != b && o.role == role && compare(o.election, bid.GetElectionId()) == 0
	}):
		return status.Error(codes.InvalidArgument, "election id already exists")
	case !known:
		s.bidders = append(s.bidders, b)
	}
	b.role, b.election = role, bid.GetElectionId()
	s.announce(role)
	return nil
}

func (s *Server) leave(b *bidder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bidders = slices.DeleteFunc(s.bidders, func(o *bidder) bool { return o == b })
	s.announce(b.role)
}

func (s *Server) primary(role string) (primary *bidder) {
	for _, b := range s.bidders {
		if b.role == role && (primary == nil || compare(b.election, primary.election) > 0) {
			primary = b
		}
	}
	return primary
}

func (s *Server) announce(role string) {
	primary := s.primary(role)
	for _, b := range s.bidders {
		if b.role != role {
			continue
		}
		verdict := &p4.MasterArbitrationUpdate{DeviceId: s.id, ElectionId: primary.election, Status: status.New(codes.OK, "is primary").Proto()}
		if b != primary {
			verdict.Status = status.New(codes.AlreadyExists, "is backup").Proto()
		}
		if role != "" {
			verdict.Role = &p4.Role{Name: role}
		}
		select {
		case <-b.verdicts:
		default:
		}
		b.verdicts <- verdict
	}
}

// checkWriter lets the primary write, and a client with no election id while
// nobody has bid.
func (s *Server) checkWriter(device uint64, role string, election *p4.Uint128) error {
	if err := s.checkDevice(device); err != nil {
		return err
	}
	if primary := s.primary(role); primary != nil && election != nil && compare(primary.election, election) == 0 || len(s.bidders) == 0 && election == nil {
		return nil
	}
	return status.Error(codes.PermissionDenied, "not primary")
}
