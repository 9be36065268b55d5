package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/platform/doctor"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const applyRemedy = "run `controller apply`"

// Examine walks a record's path from the switch to its collectors. It changes nothing.
func (d *Driver) Examine(ctx context.Context) *doctor.Report {
	r := &doctor.Report{Switch: &d.config.Name}
	s, err := d.connect(ctx, false)
	if err == nil {
		defer s.close()
		_, err = s.attach(ctx)
	}
	unprogrammed := errors.Is(err, p4rt.ErrNoPipeline) || errors.Is(err, errNoTap)
	if err != nil && !unprogrammed {
		r.Judge("switch", err, "")
		r.Skip("needs the switch", "primary", "pipeline", "clone session", "watchlist", "records")
		return r
	}
	r.Add("switch", doctor.OK, "%s answers", d.config.Address)
	s.examinePrimary(ctx, r)
	if errors.Is(err, p4rt.ErrNoPipeline) {
		err = fmt.Errorf("%w: %s", err, applyRemedy)
	}
	if !r.Judge("pipeline", err, "it has the tap") {
		r.Skip("needs the pipeline", "clone session", "watchlist", "records")
		return r
	}
	lanes := d.config.Telemetry.ByNumber()
	for _, number := range slices.Sorted(maps.Keys(lanes)) {
		id := d.config.Telemetry.CloneSession + uint32(number)
		r.Judge("clone session", s.examineSession(ctx, id, lanes[number].Port), "%d leads to port %d", id, lanes[number].Port)
	}
	if err := s.examineFlow(ctx, r); err != nil {
		r.Judge("counters", err, "")
	}
	return r
}

// examinePrimary bids the lowest election id, which unseats nobody, to hear who leads.
func (s *session) examinePrimary(ctx context.Context, r *doctor.Report) {
	const lowest = 1
	bidder := p4rt.NewClient(s.conn, p4rt.Identity{Device: s.config.Device, Election: lowest, Role: s.config.Role})
	leave, err := bidder.Arbitrate(ctx)
	if err == nil {
		defer leave()
	}
	switch leader, led := bidder.Leader(); {
	case status.Code(err) == codes.InvalidArgument:
		r.Add("primary", doctor.OK, "a controller with election id %d is connected", lowest)
	case err != nil:
		r.Judge("primary", s.explain(err), "")
	case !led:
		r.Add("primary", doctor.Warning, "no controller is connected, so nothing relays counters or mends a stream: start `controller run`")
	case leader > s.opts.Election:
		r.Add("primary", doctor.Fault, "%v above %d", errNotPrimary, leader)
	default:
		r.Add("primary", doctor.OK, "the controller with election id %d", leader)
	}
}

func (s *session) examineSession(ctx context.Context, id uint32, port uint16) error {
	have, err := s.readSession(ctx, id)
	switch {
	case err != nil || s.sessionIsRight(have, port):
		return err
	case have == nil:
		return fmt.Errorf("%d is missing: %s", id, applyRemedy)
	}
	return fmt.Errorf("%d does not lead to port %d as it should: %s", id, port, applyRemedy)
}

// examineFlow looks at the counters twice, and at the collectors after each time.
func (s *session) examineFlow(ctx context.Context, r *doctor.Report) error {
	var v *view
	var statuses [2]map[*link]*api.GetStatusResponse
	for i := range statuses {
		if i > 0 {
			host.Sleep(ctx, doctor.Interval)
		}
		var err error
		if v, err = s.look(ctx); err != nil {
			return err
		}
		s.relay(ctx, patientTimeout, v)
		statuses[i] = map[*link]*api.GetStatusResponse{}
		for _, l := range s.links {
			if l.err == nil {
				statuses[i][l], l.err = l.status(ctx, new(uint32))
			}
		}
	}
	if err := s.examineWatchlist(ctx, r, v); err != nil {
		return err
	}
	lanes := s.config.Telemetry.ByNumber()
	for _, number := range slices.Sorted(maps.Keys(lanes)) {
		l := s.link(lanes[number].Collector)
		if !r.Judge("collector", l.err, "%s answers", l.collector.Name) {
			continue
		}
		if l.live(v.streams[number].epoch()) == nil {
			r.Add("records", doctor.Fault, "it has no stream that collector %s knows: %s", l.collector.Name, applyRemedy)
		} else {
			r.Arrival(statuses[0][l], statuses[1][l])
		}
	}
	return nil
}

func (s *session) examineWatchlist(ctx context.Context, r *doctor.Report, v *view) error {
	hits, err := s.readHits(ctx)
	if err != nil {
		return err
	}
	lanes, err := s.readTable(ctx, p4src.Lanes)
	var counts []string
	for _, n := range hits {
		if n != nil {
			counts = append(counts, units.Count(*n))
		}
	}
	switch c, n := v.totals, units.Count; {
	case err != nil:
		return err
	case len(counts) < len(hits) || len(lanes) == 0:
		r.Add("watchlist", doctor.Fault, "it is not installed as the config says: %s", applyRemedy)
	case c.GetMatched() == 0:
		r.Add("watchlist", doctor.Warning, "no packet has been chosen (hits by rule: %s): send some traffic, or widen `watch`", strings.Join(counts[:min(len(counts), 16)], " "))
	case c.GetCloned() == 0:
		r.Add("watchlist", doctor.Fault, "%s packets matched, and all were dropped before egress: add their port to `forward` or `tap_only`", n(c.GetMatched()))
	case c.GetSent() < c.GetCloned()-c.GetCloned()/100:
		r.Add("watchlist", doctor.Warning, "%s packets cloned, and only %s sent: raise max_rate, or narrow `watch`", n(c.GetCloned()), n(c.GetSent()))
	default:
		r.Add("watchlist", doctor.OK, "%s packets matched, %s cloned", n(c.GetMatched()), n(c.GetCloned()))
	}
	return nil
}
