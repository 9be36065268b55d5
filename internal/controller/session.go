package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/controller/target"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/p4src"
)

// errNotPrimary means that another controller drives the switch.
var errNotPrimary = errors.New("a controller with a higher election id drives it: stop that one, or raise --election-id")

// errNoTap means that the switch runs a program without the tap.
var errNoTap = errors.New("it runs a program without ringtap's tap: include the tap in that program, or give --replace-pipeline to replace it")

// session is one connection to a switch. It keeps nothing that a new one could not read back.
type session struct {
	*Driver
	conn   *grpc.ClientConn
	client *p4rt.Client
	leave  func()
	schema p4rt.Schema
	// empty is set in a dry run that would have loaded a program, whose tables would be empty.
	empty bool
}

// connect opens a session. Only one that bids can write.
func (d *Driver) connect(ctx context.Context, bid bool) (*session, error) {
	conn, err := rpc.Dial(d.config.Address, d.opts.secure(d.config.Security))
	if err != nil {
		return nil, err
	}
	s := &session{Driver: d, conn: conn, leave: func() {}}
	s.client = p4rt.NewClient(conn, p4rt.Identity{Device: d.config.Device, Election: d.opts.Election, Role: d.config.Role})
	if !bid {
		return s, nil
	}
	leave, err := s.client.Arbitrate(ctx)
	if err == nil {
		s.leave = leave
		return s, nil
	}
	s.close()
	if status.Code(err) == codes.InvalidArgument && strings.Contains(strings.ToLower(err.Error()), "election") {
		return nil, fmt.Errorf("another controller has election id %d: stop it, or give another --election-id", d.opts.Election)
	}
	return nil, s.explain(err)
}

func (s *session) close() {
	s.leave()
	_ = s.conn.Close() // fails only if it is closed already
}

// switchError is a failed call to the switch, after which the session cannot be trusted.
type switchError struct{ error }

func (e switchError) Unwrap() error { return e.error }

// explain words the error of a call to the switch.
func (s *session) explain(err error) error {
	if _, refused := errors.AsType[*p4rt.UpdateError](err); err == nil || refused {
		return err
	}
	if status.Code(err) == codes.NotFound {
		return switchError{fmt.Errorf("%s: correct device_id in the config", status.Convert(err).Message())}
	}
	return switchError{rpc.Explain(err, "its P4Runtime server", s.config.Address, target.Named(s.config.Target).Start)}
}

// checkPrimary reports whether the session may write.
func (s *session) checkPrimary() error {
	primary, err := s.client.Primary()
	if err == nil && !primary && !s.opts.DryRun {
		return errNotPrimary
	}
	return s.explain(err)
}

// attach takes the schema of the program that the switch runs, and returns its cookie.
func (s *session) attach(ctx context.Context) (cookie uint64, err error) {
	loaded, err := s.client.Pipeline(ctx)
	if errors.Is(err, p4rt.ErrNoPipeline) {
		return 0, err
	} else if err != nil {
		return 0, s.explain(err)
	}
	if s.schema = (p4rt.Schema{Info: loaded.GetP4Info()}); !hasTap(s.schema) {
		return 0, errNoTap
	}
	return loaded.GetCookie().GetCookie(), nil
}

func hasTap(schema p4rt.Schema) bool {
	for _, table := range []string{p4src.Watchlist, p4src.Lanes, p4src.Streams, p4src.Replies, p4src.TapPorts} {
		if schema.Table(table) == nil {
			return false
		}
	}
	return schema.Counter(p4src.Sent).GetSize() == p4src.Cells && schema.Counter(p4src.Cloned) != nil &&
		schema.Counter(p4src.Matched) != nil && schema.Meter(p4src.RateCap) != nil
}

// settlePipeline attaches to the switch's program. It loads one only into an
// empty switch, or when told to replace what is there.
func (s *session) settlePipeline(ctx context.Context) error {
	cookie, err := s.attach(ctx)
	replace := s.opts.ReplacePipeline && (err == nil || errors.Is(err, errNoTap))
	if !replace && !errors.Is(err, p4rt.ErrNoPipeline) {
		return err
	}
	pipeline, err := s.config.Build().Pipeline()
	if err != nil || pipeline.GetCookie().GetCookie() == cookie {
		return err
	}
	if s.schema = (p4rt.Schema{Info: pipeline.GetP4Info()}); !hasTap(s.schema) {
		return fmt.Errorf("the program in %s lacks ringtap's tap: include it, and compile again", s.config.Pipeline)
	}
	if s.empty = s.opts.DryRun; !s.empty {
		if err := s.client.SetPipeline(ctx, pipeline); err != nil && !rpc.Unreachable(err) {
			return fmt.Errorf("it refuses the %s program (%s): check target and device_id in the config", s.config.Target, status.Convert(err).Message())
		} else if err != nil {
			return s.explain(err)
		}
	}
	s.changed("load the pipeline")
	return nil
}
