package service

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

var errReadOnly = status.Error(codes.PermissionDenied, "this port is for reading only: give a controller the collector's --listen address")

// readOnly passes on only the calls that change nothing. A call that the API gains later is refused until it is added here.
type readOnly struct {
	api.UnimplementedCollectorServiceServer
	full *Service
}

// RegisterReadOnly is Register for a server whose clients may look, and may not open, renew or close a stream.
func (s *Service) RegisterReadOnly(server *grpc.Server) { s.register(server, readOnly{full: s}) }

func (r readOnly) GetStatus(ctx context.Context, req *api.GetStatusRequest) (*api.GetStatusResponse, error) {
	return r.full.GetStatus(ctx, req)
}

func (r readOnly) Tail(req *api.TailRequest, out grpc.ServerStreamingServer[api.TailResponse]) error {
	return r.full.Tail(req, out)
}

func (readOnly) OpenStream(context.Context, *api.OpenStreamRequest) (*api.OpenStreamResponse, error) {
	return nil, errReadOnly
}

func (readOnly) SyncSwitch(context.Context, *api.SyncSwitchRequest) (*api.SyncSwitchResponse, error) {
	return nil, errReadOnly
}

func (readOnly) CloseStream(context.Context, *api.CloseStreamRequest) (*api.CloseStreamResponse, error) {
	return nil, errReadOnly
}
