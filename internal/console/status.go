package console

import (
	"context"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/doctor"
	"github.com/ringtap/ringtap/internal/query/scan"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// answerTimeout is how long a collector may take to give its status, or to begin a feed.
	answerTimeout = 5 * time.Second
	// A status serves all pages for statusAge, so that their number does not matter to a collector.
	statusAge = doctor.Interval
	// comparableAge is how old a status may be to show what has changed lately.
	comparableAge = 30 * time.Second
)

// statusReply is the collectors' statuses, and what is wrong in them.
type statusReply struct {
	Answer   *report.Statuses `json:"answer"`
	Problems []problem        `json:"problems"`
	Commands []string         `json:"commands"`
}

type problem struct {
	doctor.Check
	Collector string `json:"collector"`
}

// statusMemory is the last answers of the collectors.
type statusMemory struct {
	mu      sync.Mutex
	asked   time.Time
	answers []*api.GetStatusResponse // nil for a collector that gave none
	reply   *statusReply
}

func (c *Console) status(ctx context.Context, p *params, out *response) error {
	if err := p.finish(); err != nil {
		return err
	}
	return out.send(c.recentStatus(context.WithoutCancel(ctx)))
}

func (c *Console) recentStatus(ctx context.Context) *statusReply {
	m := &c.statuses
	m.mu.Lock()
	defer m.mu.Unlock()
	age := time.Since(m.asked)
	if age < statusAge {
		return m.reply
	}

	answers, failures := askStatuses(ctx, c.config.Collectors)
	m.reply = &statusReply{Answer: report.NewStatuses(), Problems: []problem{}, Commands: []string{}}
	for i, collector := range c.config.Collectors {
		before := answers[i]
		if age < comparableAge && m.answers[i] != nil {
			before = m.answers[i]
		}
		m.reply.add(collector.Address, before, answers[i], failures[i])
	}
	if len(answers) > 0 {
		m.reply.Commands = append(m.reply.Commands, c.command("status", c.config.CollectorFlags, new(scan.Scope)))
	}
	m.answers = answers
	m.asked = time.Now()
	return m.reply
}

func (r *statusReply) add(address string, before, after *api.GetStatusResponse, failure error) {
	if failure != nil {
		r.Answer.AddUnanswered(address, failure)
		check := doctor.Check{Name: "service", Status: doctor.Fault, Detail: failure.Error()}
		r.Problems = append(r.Problems, problem{Check: check, Collector: address})
		return
	}
	r.Answer.Add(address, report.NewStatus(after))
	for _, check := range report.Problems(before, after) {
		r.Problems = append(r.Problems, problem{Check: check, Collector: address})
	}
}

// askStatuses asks all collectors at once.
func askStatuses(ctx context.Context, collectors []Collector) (answers []*api.GetStatusResponse, failures []error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answers = make([]*api.GetStatusResponse, len(collectors))
	failures = make([]error, len(collectors))
	var asked sync.WaitGroup
	for i, c := range collectors {
		asked.Go(func() {
			answer, err := c.Client.GetStatus(ctx, &api.GetStatusRequest{MaxMissing: new(uint32(report.ShownRanges))})
			answers[i], failures[i] = answer, c.Explain(err)
		})
	}
	asked.Wait()
	return answers, failures
}
