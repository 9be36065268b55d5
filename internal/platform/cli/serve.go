package cli

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
)

// Serve runs a gRPC server until ctx ends, and gives its calls a moment to finish.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	defer time.AfterFunc(300*time.Millisecond, server.Stop).Stop()
	server.GracefulStop()
	return nil
}
