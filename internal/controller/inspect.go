package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringtap/ringtap/internal/controller/plan"
	"github.com/ringtap/ringtap/internal/p4rt"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// Report is what a switch and its collectors say of it.
type Report struct {
	// Counters is nil if the switch could not be read.
	Counters *api.SwitchCounters
	// Hits counts the packets that each rule of the config matched. It is nil for a rule that is not installed.
	Hits []*uint64
	// Streams holds the switch's streams at all its collectors, open and closed.
	Streams []*api.Stream
	// Read is when the counters were read, and Engine is the last collector's.
	Read   time.Time
	Engine string
}

// Inspect reads a switch and its collectors, and relays the counters so that
// the ledgers are current. It changes nothing, and needs no election. It
// returns what it could read even with an error.
func (d *Driver) Inspect(ctx context.Context) (*Report, error) {
	r := new(Report)
	failures := d.named(d.inspectSwitch(ctx, r))
	for _, collector := range d.config.Telemetry.Collectors() {
		status, err := d.collector(collector).status(ctx, nil)
		failures = errors.Join(failures, d.named(err))
		r.Engine = status.GetDevice().GetEngine()
		for _, stream := range status.GetStreams() {
			if stream.GetSource().GetSwitch() == d.config.Name {
				r.Streams = append(r.Streams, stream)
			}
		}
	}
	return r, failures
}

func (d *Driver) inspectSwitch(ctx context.Context, r *Report) error {
	sw, err := d.connect(ctx, false)
	if err != nil {
		return err
	}
	defer sw.disconnect()
	_, err = sw.attach(ctx)
	if errors.Is(err, p4rt.ErrNoPipeline) {
		return fmt.Errorf("%w: %s", err, applyRemedy)
	}
	if err != nil {
		return err
	}
	d.forgetFailures()
	wanted := d.wanted(plan.Maintain, true)
	observed, err := d.observe(ctx, sw, wanted)
	if err != nil {
		return err
	}
	r.Counters = observed.Totals(wanted)
	r.Read = observed.Counters.Read
	r.Hits, err = sw.readHits(ctx)
	return err
}
