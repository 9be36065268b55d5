package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// These tests run on the fake clock of a synctest bubble.

// fakeCollector gives each subscriber what a test puts in its feed.
type fakeCollector struct {
	api.CollectorServiceClient
	feed chan *api.TailResponse
	// isDown makes each call fail. While isFrozen, a feed never begins.
	isDown, isFrozen atomic.Bool
	subscribers      atomic.Int64
	statusCalls      atomic.Int64
	lastRequest      atomic.Pointer[api.TailRequest]
}

var errDown = errors.New("it is down")

func (f *fakeCollector) GetStatus(context.Context, *api.GetStatusRequest, ...grpc.CallOption) (*api.GetStatusResponse, error) {
	f.statusCalls.Add(1)
	if f.isDown.Load() {
		return nil, errDown
	}
	return &api.GetStatusResponse{HistoryError: "the disk is full"}, nil
}

func (f *fakeCollector) Tail(ctx context.Context, r *api.TailRequest, _ ...grpc.CallOption) (api.CollectorService_TailClient, error) {
	if f.isDown.Load() {
		return nil, errDown
	}
	f.lastRequest.Store(r)
	f.subscribers.Add(1)
	context.AfterFunc(ctx, func() { f.subscribers.Add(-1) })
	return &fakeFeed{ctx: ctx, feed: f.feed, owesGreeting: !f.isFrozen.Load()}, nil
}

// fakeFeed begins with an empty response, as a collector's does.
type fakeFeed struct {
	grpc.ClientStream
	ctx          context.Context
	feed         chan *api.TailResponse
	owesGreeting bool
}

func (f *fakeFeed) Recv() (*api.TailResponse, error) {
	if f.owesGreeting {
		f.owesGreeting = false
		return new(api.TailResponse), nil
	}
	select {
	case response := <-f.feed:
		return response, nil
	case <-f.ctx.Done():
		return nil, f.ctx.Err()
	}
}

func (f *fakeCollector) send(first, count int, lost uint64) {
	b := segments(first, count)
	batch := &api.Batch{Switch: b.Switch, Epoch: b.Epoch, First: b.First, Records: b.Records, ClockWall: b.Clock.Wall, Lost: lost}
	f.feed <- &api.TailResponse{Batches: []*api.Batch{batch}}
}

func overCollectors(count int) (c *Console, fakes []*fakeCollector) {
	config := Config{Access: Access{Address: ownAddress}, Program: "collector", CollectorFlags: []string{"--collector", "rack"}}
	for i := range count {
		fake := &fakeCollector{feed: make(chan *api.TailResponse)}
		fakes = append(fakes, fake)
		config.Collectors = append(config.Collectors, Collector{fmt.Sprint("rack", i), fake, func(err error) error { return err }})
	}
	return New(config), fakes
}

// page reads a tail.
type page struct {
	*httptest.ResponseRecorder
	t     *testing.T
	lines chan []byte
	leave func()
}

func openTail(t *testing.T, c *Console, parameters string) *page {
	ctx, leave := context.WithCancel(t.Context())
	p := &page{ResponseRecorder: httptest.NewRecorder(), t: t, lines: make(chan []byte, 100), leave: leave}
	go c.ServeHTTP(p, request(ctx, "/api/v1/tail?"+parameters))
	synctest.Wait()
	return p
}

func (p *page) Write(line []byte) (int, error) {
	p.lines <- slices.Clone(line)
	return len(line), nil
}

// after lets some time pass, and returns the latest line.
func (p *page) after(wait time.Duration) (line listedRecords) {
	time.Sleep(wait)
	synctest.Wait()
	for len(p.lines) > 1 {
		<-p.lines
	}
	check(p.t, json.Unmarshal(<-p.lines, &line))
	return line
}

func TestATailSendsEachTicksRecordsAndKeepsThemForADownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fakes := overCollectors(1)
		p := openTail(t, c, "filter=tcp&switch=leaf")
		equal(t, "filter", fakes[0].lastRequest.Load().GetFilter(), "tcp")
		equal(t, "switches", fmt.Sprint(fakes[0].lastRequest.Load().GetSwitches()), "[leaf]")

		fakes[0].send(0, 30, 0)
		line := p.after(tailTick)
		wantPackets(t, "the first tick", line.Answer.Records, sent(0, 30, 1))
		equal(t, "trust", line.Trust, "open")
		equal(t, "command", line.Commands[0], "collector tail --collector rack --switch leaf --filter tcp")

		fakes[0].send(35, 10, 5)
		line = p.after(tailTick)
		wantPackets(t, "the second tick", line.Answer.Records, sent(35, 45, 1))
		equal(t, "its first number", line.Extra.First, 30)
		equal(t, "missing", line.Answer.Coverage.Missing, 5)
		equal(t, "trust after a loss", line.Trust, "missing")
		equal(t, "records of a quiet tick", len(p.after(tailTick).Answer.Records), 0)

		p.leave()
		synctest.Wait()
		equal(t, "subscribers", fakes[0].subscribers.Load(), 0)
		got := download(t, c, "first=28&count=4&listing="+line.Extra.Listing)
		wantPackets(t, "the download", got, slices.Concat(sent(28, 30, 1), sent(35, 37, 1)))
	})
}

func TestATailThatHasItsFillLeavesTheFeedAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fakes := overCollectors(1)
		p := openTail(t, c, "")
		fakes[0].send(0, 3*tickRecords, 0)
		synctest.Wait()
		equal(t, "subscribers", fakes[0].subscribers.Load(), 0)

		line := p.after(tailTick)
		wantPackets(t, "the tick", line.Answer.Records, sent(0, tickRecords, 1))
		if line.Trust != "sampled" || !line.Answer.Coverage.Sampled || !strings.Contains(fmt.Sprint(line.Notes), "narrow the filter") {
			t.Errorf("it has the trust %s, and the notes %q", line.Trust, line.Notes)
		}
		equal(t, "subscribers in the next tick", fakes[0].subscribers.Load(), 1)
	})
}

func TestATailNamesACollectorThatIsDownOrFrozenUntilItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fakes := overCollectors(3)
		fakes[1].isDown.Store(true)
		fakes[2].isFrozen.Store(true)
		p := openTail(t, c, "")
		line := p.after(answerTimeout + 2*tailTick)
		unanswered := line.Answer.Coverage.Unanswered
		if line.Trust != "partial" || len(unanswered) != 2 || unanswered[0].Collector != "rack1" || unanswered[1].Collector != "rack2" {
			t.Fatalf("it has the trust %s, and lacks %v", line.Trust, unanswered)
		}

		fakes[1].isDown.Store(false)
		fakes[2].isFrozen.Store(false)
		line = p.after(answerTimeout + 2*tailTick)
		equal(t, "unanswered", len(line.Answer.Coverage.Unanswered), 0)
		equal(t, "trust, since nobody counted meanwhile", line.Trust, "unknown")
	})
}

func TestOneTailTooManyIsRefusedUntilAnotherEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := overCollectors(1)
		var last *page
		for range maxTails {
			last = openTail(t, c, "")
		}
		wantRefusal(t, c.get(t, "tail"), http.StatusTooManyRequests, "pause one")
		last.leave()
		synctest.Wait()
		equal(t, "the next tail's trust", openTail(t, c, "").after(tailTick).Trust, "open")
	})
	wantRefusal(t, newConsole(t).get(t, "tail"), http.StatusConflict, "--collector")
}

func TestOneStatusServesAllPagesAndNamesEachCollectorsProblems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fakes := overCollectors(2)
		fakes[1].isDown.Store(true)
		type statusOf struct {
			Answer   struct{ Partial bool }
			Problems []struct{ Collector, Detail string }
		}
		for range 5 {
			got := ask[statusOf](t, c, "status")
			problems := fmt.Sprint(got.Problems)
			hasBoth := strings.Contains(problems, "rack0 the disk is full") && strings.Contains(problems, "rack1 it is down")
			if !got.Answer.Partial || !hasBoth {
				t.Errorf("got %+v", got)
			}
		}
		equal(t, "calls", fakes[0].statusCalls.Load(), 1)

		fakes[1].isDown.Store(false)
		time.Sleep(statusAge)
		equal(t, "partial once it is back", ask[statusOf](t, c, "status").Answer.Partial, false)
	})
}
