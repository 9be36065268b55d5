package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// This file sends live packets. A page can show only a few of them, so once a tick has its fill, the tail
// leaves the collectors' feeds until the next tick. At any rate of traffic it then costs a collector next to nothing.

const (
	tailTick    = 500 * time.Millisecond
	tickRecords = 100
)

// tailCoverage says what a tail has lacked so far.
type tailCoverage struct {
	// Missing counts the records that the switches sent and that never reached the feed. Untested ones did, and may have passed the filter.
	Missing  uint64 `json:"missing"`
	Untested uint64 `json:"untested"`
	// Sampled means that more packets came than were sent on. Nobody has counted those, nor the loss among them.
	Sampled     bool              `json:"sampled"`
	LossUnknown bool              `json:"loss_unknown"`
	Unanswered  []scan.Unanswered `json:"unanswered"`
}

// describe returns the coverage's words, and its trust as a reply has it.
func (c *tailCoverage) describe() (text, trust string) {
	counted := units.Counted(c.Missing, "record")
	isUnknown := c.LossUnknown || len(c.Unanswered) > 0
	switch {
	case isUnknown && c.Missing > 0:
		text, trust = "telemetry loss: unknown, and at least "+counted, "unknown"
	case isUnknown:
		text, trust = "telemetry loss: unknown", "unknown"
	case c.Sampled && c.Missing > 0:
		text, trust = "telemetry loss: at least "+counted+"; it is not counted among the packets that are left out", "missing"
	case c.Sampled:
		text, trust = "telemetry loss: none seen; it is not counted among the packets that are left out", "sampled"
	case c.Missing > 0:
		text, trust = "telemetry loss: "+counted, "missing"
	default:
		text, trust = "telemetry loss: none so far", "open"
	}
	if c.Untested > 0 {
		text += fmt.Sprintf("; the filter was not tried on %s, or cannot tell of them", units.Counted(c.Untested, "record"))
	}
	if c.Untested > 0 && trust == "open" {
		trust = "unused"
	}
	if len(c.Unanswered) > 0 {
		trust = "partial"
	}
	return text, trust
}

// tailLine is what one tick sends.
type tailLine struct {
	Answer   json.RawMessage `json:"answer"`
	Extra    listed          `json:"extra"`
	Coverage string          `json:"coverage"`
	Trust    string          `json:"trust"`
	Notes    []string        `json:"notes"`
	Commands []string        `json:"commands"`
}

// liveTail gathers the records of a tick from all collectors.
type liveTail struct {
	request *api.TailRequest

	mu       sync.Mutex
	records  []store.Batch
	coverage tailCoverage
	failures map[string]error // by the collector's address
}

func (c *Console) tail(ctx context.Context, p *params, out *response) error {
	scope := scan.Scope{Filter: p.filter(), Switches: p.switches("switch")}
	if err := p.finish(); err != nil {
		return err
	}
	if len(c.config.Collectors) == 0 {
		return refuse(http.StatusConflict, "live packets come from a running collector: start the console with --collector")
	}
	leave, err := c.places.tails.Admit()
	if err != nil {
		return refuse(http.StatusTooManyRequests, "%d pages show live packets already: pause one of them", maxTails)
	}
	defer leave()

	t := &liveTail{failures: map[string]error{}}
	t.request = &api.TailRequest{Filter: scope.Filter.String(), Switches: scope.Switches, MaxRecordVersion: filter.NewestVersion}
	ctx, stop := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	for _, collector := range c.config.Collectors {
		following.Go(func() { t.follow(ctx, collector) })
	}

	out.inLines = true
	sent := newListing()
	for host.Sleep(ctx, tailTick) {
		if err := c.sendTick(out, t, sent, &scope); err != nil {
			return err
		}
	}
	return nil
}

func (c *Console) sendTick(out *response, t *liveTail, sent *listing, scope *scan.Scope) (err error) {
	records, coverage := t.take()
	sent.missing.Store(coverage.Missing)
	line := tailLine{Extra: c.list(sent, records), Notes: append([]string{}, scope.Filter.Warnings()...)}
	line.Commands = []string{c.command("tail", c.config.CollectorFlags, scope)}
	line.Coverage, line.Trust = coverage.describe()
	if coverage.Sampled {
		const note = "more packets come than a page can show, so these are runs of %d with others left out between them: " +
			"narrow the filter, or look at the past, which has them all"
		line.Notes = append(line.Notes, fmt.Sprintf(note, tickRecords))
	}
	for _, u := range coverage.Unanswered {
		line.Notes = append(line.Notes, u.Error)
	}
	line.Answer, err = recordsJSON(records, coverage)
	if err != nil {
		return err
	}
	return out.send(line)
}

// take ends a tick.
func (t *liveTail) take() (records []store.Batch, coverage tailCoverage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	records, t.records = t.records, nil
	coverage = t.coverage
	coverage.Unanswered = []scan.Unanswered{}
	for _, address := range slices.Sorted(maps.Keys(t.failures)) {
		coverage.Unanswered = append(coverage.Unanswered, scan.Unanswered{Collector: address, Error: t.failures[address].Error()})
	}
	return records, coverage
}

var (
	errTickIsFull      = errors.New("the tick has its fill")
	errFeedDidNotBegin = status.Error(codes.DeadlineExceeded, "timed out")
)

// follow subscribes to a collector again and again, until ctx ends.
func (t *liveTail) follow(ctx context.Context, c Collector) {
	for more := true; more; more = host.Sleep(ctx, tailTick) {
		err := t.subscribe(ctx, c)
		if errors.Is(err, errTickIsFull) {
			continue
		}
		t.mu.Lock()
		t.failures[c.Address] = c.Explain(err)
		t.coverage.LossUnknown = true
		t.mu.Unlock()
	}
}

func (t *liveTail) subscribe(ctx context.Context, c Collector) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.AfterFunc(answerTimeout, func() { cancel(errFeedDidNotBegin) })
	defer timeout.Stop()

	feed, err := c.Client.Tail(ctx, t.request)
	for err == nil {
		var response *api.TailResponse
		response, err = feed.Recv()
		timeout.Stop()
		if err == nil {
			err = t.add(c.Address, response)
		}
	}
	if errors.Is(context.Cause(ctx), errFeedDidNotBegin) {
		return errFeedDidNotBegin
	}
	return err
}

func (t *liveTail) add(address string, response *api.TailResponse) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.failures, address)
	c := &t.coverage
	c.Untested += response.GetUntried() + response.GetUndecided() + response.GetUnknownVersion()
	c.LossUnknown = c.LossUnknown || response.GetLossUnknown()
	c.Sampled = c.Sampled || response.GetSkipped() > response.GetUnknownVersion()
	for _, message := range response.GetBatches() {
		c.Missing += message.GetLost() + message.GetOverrun()
		b := scan.ToBatch(message)
		room := tickRecords - len(t.records)
		t.records = append(t.records, singles(&b, room)...)
		if b.Len() > room {
			c.Sampled = true
			return errTickIsFull
		}
	}
	return nil
}
