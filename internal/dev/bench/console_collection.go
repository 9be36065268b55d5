package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/console"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/query/scan"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// This file runs a collector at a fixed rate, with and without pages that are open on its console.

const (
	collectionName = "collection"
	collectionRing = 256 << 20
	// overviewPages is how many pages show the overview. One more shows live packets, and one asks slow questions.
	overviewPages = 3
)

// addCollection lets the two kinds of run take turns. A result's rate is that of the records which were stored.
func (b *Console) addCollection(ctx context.Context, c *Comparison) error {
	const watchedName = collectionName + "-with-pages"
	if err := checkRoom(b.Dir, int64(min(b.Rate*b.Duration.Seconds(), 1<<48))*mostStoredSize); err != nil {
		return err
	}
	var alone, withPages collectionRuns
	var pages openPages
	for range b.Rounds {
		if err := b.collect(ctx, &alone, nil); err != nil {
			return err
		}
		if err := b.collect(ctx, &withPages, &pages); err != nil {
			return err
		}
	}
	watched := withPages.result(watchedName)
	const note = "; the pages got %d statuses, %d overviews, %d slow answers and %d ticks of live packets"
	*watched.Note += fmt.Sprintf(note, pages.statuses.Load(), pages.overviews.Load(), pages.slowAnswers.Load(), pages.ticks.Load())
	*watched.Note += fmt.Sprintf("; the slowest overview took %v", pages.longestWait.Round(time.Millisecond))
	c.Results = append(c.Results, alone.result(collectionName), watched)
	if alone.stored > 0 {
		ratio := Ratio{Name: "share stored of " + watchedName + " / " + collectionName, Target: 1}
		ratio.Value = withPages.shareStored() / alone.shareStored()
		c.Ratios = append(c.Ratios, ratio)
	}
	return nil
}

// collectionRuns adds up some runs. A median would hide the one that lost records.
type collectionRuns struct {
	sent, stored, lost, overrun, unstored uint64
	seconds                               float64
	cpu                                   time.Duration
}

func (r *collectionRuns) shareStored() float64 { return float64(r.stored) / float64(max(r.sent, 1)) }

func (r *collectionRuns) result(name string) Result {
	return Result{
		Name: name,
		Mpps: new(float64(r.stored) / r.seconds / 1e6),
		CPU:  new(float64(r.cpu) / float64(max(r.sent, 1))),
		Note: new(fmt.Sprintf("%d sent, %d lost, %d overrun, %d unstored", r.sent, r.lost, r.overrun, r.unstored)),
	}
}

// collect adds a run of the loss benchmark, which checks the ledger and reads the history back. pages may be nil.
func (b *Console) collect(ctx context.Context, runs *collectionRuns, pages *openPages) error {
	loss := Loss{Link: "dma", Duration: b.Duration, Ring: collectionRing, Dir: b.Dir, Store: true}
	loss.around = func(c *collector.Collector, historyDir string, play func()) error {
		client, stop, err := serveBeside(c, historyDir)
		if err != nil {
			return err
		}
		defer stop()
		before := host.ProcessCPU(os.Getpid())
		defer func() { runs.cpu += host.ProcessCPU(os.Getpid()) - before }()
		if pages == nil {
			play()
			return nil
		}
		return pages.during(ctx, client, play)
	}
	run := Run{TargetPPS: b.Rate, Unstored: new(uint64)}
	if err := errors.Join(loss.measure(ctx, &run, "memory"), ctx.Err()); err != nil {
		return err
	}
	runs.sent += run.Sent
	runs.stored += run.Collected - run.unstored()
	runs.lost += run.Lost
	runs.overrun += run.Overrun
	runs.unstored += run.unstored()
	runs.seconds += float64(run.Sent) / run.OfferedPPS
	return nil
}

// serveBeside gives a collector the console of `serve --web`, which is under the limits of its query service.
func serveBeside(c *collector.Collector, historyDir string) (client consoleClient, stop func(), err error) {
	address, stopService, err := demo.Serve(service.New(c).RegisterReadOnly)
	if err != nil {
		return client, nil, err
	}
	conn, err := rpc.Dial(address, rpc.Security{})
	if err != nil {
		stopService()
		return client, nil, err
	}
	disconnect := func() {
		_ = conn.Close() // fails only if it is closed already
		stopService()
	}

	limits := service.QueryConfig{Dir: historyDir, CPU: consoleCPU, MaxQuestions: consoleQuestions}
	own := console.Collector{Address: address, Client: api.NewCollectorServiceClient(conn), Explain: func(err error) error { return err }}
	client, stopConsole, err := startConsole(console.Config{
		Open:       func() (scan.Source, error) { return scan.Open(historyDir) },
		Collectors: []console.Collector{own},
		Limits:     service.NewQuery(limits, func() books.Status { return c.Status(0) }),
	})
	if err != nil {
		disconnect()
		return client, nil, err
	}
	return client, func() {
		stopConsole()
		disconnect()
	}, nil
}

// openPages acts as some pages do, and counts what they got.
type openPages struct {
	statuses, overviews, slowAnswers, ticks atomic.Int64

	mu sync.Mutex
	// longestWait is for an overview.
	longestWait time.Duration
}

func (p *openPages) noteWait(wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.longestWait = max(p.longestWait, wait)
}

// during keeps the pages open while play runs. It returns the first call that failed.
func (p *openPages) during(ctx context.Context, client consoleClient, play func()) error {
	errClosed := errors.New("the pages are closed")
	ctx, closePages := context.WithCancelCause(ctx)
	var open sync.WaitGroup
	repeat := func(pause time.Duration, count *atomic.Int64, ask func() error) {
		open.Go(func() {
			for more := true; more; more = host.Sleep(ctx, pause) {
				if err := ask(); err != nil {
					closePages(err)
					return
				}
				count.Add(1)
			}
		})
	}
	get := func(call string) func() error {
		return func() error {
			_, err := client.get(ctx, call)
			return err
		}
	}

	for range overviewPages {
		repeat(2*time.Second, &p.statuses, get("status"))
		repeat(5*time.Second, &p.overviews, func() error {
			start := time.Now()
			_, err := overview.ask(ctx, client, timeRange{})
			p.noteWait(time.Since(start))
			return err
		})
	}
	repeat(100*time.Millisecond, &p.slowAnswers, get("connections?progress=true"))
	open.Go(func() {
		lines, err := client.get(ctx, "tail")
		p.ticks.Add(int64(bytes.Count(lines, []byte("\n"))))
		closePages(err)
	})

	play()
	closePages(errClosed)
	open.Wait()
	if errors.Is(context.Cause(ctx), errClosed) {
		return nil
	}
	return context.Cause(ctx)
}
