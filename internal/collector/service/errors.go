package service

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/feed"
)

// statusOf gives one of the collector's errors its gRPC code, and keeps its text.
func statusOf(err error) error {
	var code codes.Code
	switch {
	case errors.Is(err, collector.ErrInvalid):
		code = codes.InvalidArgument
	case errors.Is(err, collector.ErrStopping):
		code = codes.Unavailable
	case errors.Is(err, collector.ErrRequestReused):
		code = codes.AlreadyExists
	case errors.Is(err, collector.ErrNoRoom), errors.Is(err, feed.ErrFull):
		code = codes.ResourceExhausted
	case errors.Is(err, collector.ErrCannotConnect):
		code = codes.FailedPrecondition
	case errors.Is(err, collector.ErrNoStream):
		code = codes.NotFound
	default:
		return status.FromContextError(err).Err()
	}
	return status.Error(code, err.Error())
}
