package collector

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// MaxSubscribers is the most tails at once.
const MaxSubscribers = 32

// feedQueue is the bytes that can wait for the filters, and for each subscriber. A response is no larger than gRPC's usual limit.
const feedQueue = 3 << 20

// queue is batches in one piece of memory that never grows past feedQueue.
type queue struct {
	batches []store.Batch
	records []byte
	size    int
	dropped uint64
}

func (q *queue) push(b *store.Batch) {
	const overhead = 64
	size := len(b.Records) + len(b.Switch) + overhead
	if q.size+size > feedQueue {
		q.dropped += uint64(b.Len()) + b.Gap.Missed()
		return
	}
	if q.records == nil {
		q.records = make([]byte, 0, feedQueue)
	}
	q.records, q.batches, q.size = append(q.records, b.Records...), append(q.batches, *b), q.size+size
	q.batches[len(q.batches)-1].Records = q.records[len(q.records)-len(b.Records):]
}

// mailbox is a queue that one goroutine empties by swapping it for another.
type mailbox struct {
	mu      sync.Mutex
	filling queue
	rung    chan struct{}
}

func (m *mailbox) put(batches ...store.Batch) {
	m.mu.Lock()
	for i := range batches {
		m.filling.push(&batches[i])
	}
	m.mu.Unlock()
	select {
	case m.rung <- struct{}{}:
	default:
	}
}

// swap returns what has come, in exchange for a queue that is done with.
func (m *mailbox) swap(used queue) queue {
	m.mu.Lock()
	defer m.mu.Unlock()
	full := m.filling
	m.filling = queue{batches: used.batches[:0], records: used.records[:0]}
	return full
}

type subscriber struct {
	mailbox
	switches []string
	filter   filter.Filter
	untried  atomic.Uint64
}

// feed hands records to the subscribers. All that a reader does for it is one copy, however many there are.
type feed struct {
	mailbox
	editMu      sync.Mutex
	subscribers atomic.Pointer[[]*subscriber] // replaced, never changed; nil for none
}

func (f *feed) offer(b *store.Batch) {
	if f.subscribers.Load() != nil {
		f.put(*b)
	}
}

func (f *feed) run(stop <-chan struct{}) {
	var q queue
	var runs []store.Batch
	for {
		select {
		case <-stop:
			return
		case <-f.rung:
		}
		q = f.swap(q)
		for _, s := range f.list() {
			runs = runs[:0]
			for _, b := range q.batches {
				if len(s.switches) > 0 && !slices.Contains(s.switches, b.Switch) {
					continue
				}
				if b.Gap.Missed() > 0 {
					runs, b.Gap = append(runs, b.Slice(0, 0)), store.Gap{}
				}
				filter.Select(&runs, &b, math.MinInt64, math.MaxInt64, s.filter)
			}
			if s.untried.Add(q.dropped); len(runs) > 0 || q.dropped > 0 {
				s.put(runs...)
			}
		}
	}
}

func (f *feed) list() []*subscriber {
	if list := f.subscribers.Load(); list != nil {
		return *list
	}
	return nil
}

// edit adds a subscriber if there is room, or takes it away if it is there. It reports whether it added.
func (f *feed) edit(s *subscriber) (added bool) {
	f.editMu.Lock()
	defer f.editMu.Unlock()
	list := slices.DeleteFunc(slices.Clone(f.list()), func(other *subscriber) bool { return other == s })
	if added = len(list) == len(f.list()) && len(list) < MaxSubscribers; added {
		list = append(list, s)
	}
	if len(list) == 0 {
		f.subscribers.Store(nil)
	} else {
		f.subscribers.Store(&list)
	}
	return added
}

// Tail implements the service.
func (c *Collector) Tail(req *api.TailRequest, out grpc.ServerStreamingServer[api.TailResponse]) (err error) {
	s := &subscriber{mailbox: mailbox{rung: make(chan struct{}, 1)}, switches: req.GetSwitches()}
	if s.filter, err = filter.Parse(req.GetFilter()); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if !c.feed.edit(s) {
		return status.Errorf(codes.ResourceExhausted, "it has its limit of %d tails: end one", MaxSubscribers)
	}
	defer c.feed.edit(s)
	var q queue
	for resp := new(api.TailResponse); ; {
		if err := out.Send(resp); err != nil {
			return err
		}
		select {
		case <-out.Context().Done():
			return nil
		case <-s.rung:
		}
		q = s.swap(q)
		resp = &api.TailResponse{Skipped: q.dropped, Untried: s.untried.Swap(0)}
		for _, b := range q.batches {
			resp.Batches = append(resp.Batches, &api.Batch{
				Switch: b.Switch, Epoch: b.Epoch, First: b.First, Records: b.Records, ClockWall: b.Clock.Wall, ClockSwitch: b.Clock.Switch, Lost: b.Gap.Lost, Overrun: b.Gap.Overrun,
			})
		}
	}
}
