// Package collector gives streams their rings, reads them, keeps their books,
// and serves all that over gRPC.
package collector

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/smc"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// Defaults and limits.
const (
	DefaultRingSize  = 64 << 20
	DefaultReapAfter = 24 * time.Hour

	// MaxStreams is the most open streams, and MaxSwitches the most switches on the books.
	MaxStreams  = engine.MaxQueuePairs
	MaxSwitches = 4096

	// keptClosed is how many closed streams a status lists. Of those, the latest
	// keptWhole list every missing range, and the others the first keptRanges.
	keptClosed, keptWhole, keptRanges = 1000, 16, 256

	syncInterval = time.Second
)

// Config configures a Collector.
type Config struct {
	// RingSize is the bytes of each stream's ring.
	RingSize int64
	// MaxMemory caps all rings together. Zero means what the host has free.
	MaxMemory int64
	// RingDir, if set, is where disk buffers go. Otherwise rings are in memory.
	RingDir string
	// HistoryDir, if set, is where records are kept.
	HistoryDir string
	History    store.HistoryOptions
	// KeepSwitches, if set, names the switches whose records are kept. KeepFlows keeps one flow in so many.
	KeepSwitches []string
	KeepFlows    uint64
	// ReapAfter is how long a stream may be both idle and unrenewed.
	ReapAfter time.Duration
	// Readers is how many goroutines share the rings. Zero means one.
	Readers int
	// ReaderCPUs are for those goroutines, one each in turn.
	ReaderCPUs host.CPUs
	// Node, if set, is the NUMA node for the rings.
	Node *int
	// Observe, if set, sees every batch on its reader's goroutine. It must not block.
	Observe func(*store.Batch)
	// Links, if set, describes the service's connections.
	Links func() []smc.Connection
	// EngineReason says why the engine was chosen, if the user left that open.
	EngineReason string
	Log          *slog.Logger
}

// Check reports a ring that is out of range or cannot fit.
func (c *Config) Check() error {
	size, err := store.RingSize(c.RingSize)
	if err != nil {
		return err
	}
	if c.MaxMemory > 0 && size > c.MaxMemory {
		return fmt.Errorf("a ring of %s is larger than --max-memory %s: lower --ring", units.Size(size), units.Size(c.MaxMemory))
	}
	if free, known := host.AvailableMemory(); known && size > free {
		return fmt.Errorf("a ring of %s is larger than the %s of memory that is free: lower --ring", units.Size(size), units.Size(free))
	}
	return nil
}

// Collector is the service. It is safe for concurrent use.
type Collector struct {
	api.UnimplementedCollectorServiceServer

	config  Config
	log     *slog.Logger
	engine  engine.Engine
	history *store.HistoryWriter
	readers []*readLoop
	feed    feed
	ringDir *os.File // locked

	// recovered is closed once what an earlier collector left is in the books.
	recovered chan struct{}
	saved     []byte // the last checkpoint

	stop        chan struct{}
	stagingOnce sync.Once
	stopOnce    sync.Once
	background  sync.WaitGroup

	// openMu is held while a stream is being made, which can take seconds for a
	// large ring. Nothing that runs meanwhile needs it.
	openMu sync.Mutex

	mu     sync.Mutex
	open   map[uint32]*stream // by epoch
	closed []*api.Stream      // oldest first; each is replaced, never changed
	// unsettled has the epochs of the streams that ended with a collector, and whose final counts may yet come.
	unsettled map[uint32]bool
	past      map[string]*totals // of the closed streams, by switch
	switches  map[string]*api.Switch
}

// Start starts a collector on an engine, which stays the caller's to close afterwards.
func Start(config Config, eng engine.Engine) (*Collector, error) {
	config.RingSize = cmp.Or(config.RingSize, DefaultRingSize)
	config.ReapAfter = cmp.Or(config.ReapAfter, DefaultReapAfter)
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.RingSize, _ = store.RingSize(config.RingSize)
	c := &Collector{
		config: config, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), engine: eng, stop: make(chan struct{}),
		open: map[uint32]*stream{}, switches: map[string]*api.Switch{},
		unsettled: map[uint32]bool{}, past: map[string]*totals{}, recovered: make(chan struct{}),
	}
	c.feed.rung = make(chan struct{}, 1)
	if err := c.openDirectories(); err != nil {
		return nil, err
	}
	notifier, notified := eng.(engine.Notifier)
	for turn := range max(config.Readers, len(config.ReaderCPUs), 1) {
		loop := newReadLoop(uint64(config.RingSize)/store.RecordSize, notified)
		c.readers = append(c.readers, loop)
		c.background.Go(func() { config.ReaderCPUs.Pin(turn); loop.run(c.stop) })
	}
	if notified {
		notifier.Notify(func(frames int) {
			for _, loop := range c.readers {
				loop.written(frames)
			}
		})
	}
	end, rings := c.leftBehind()
	c.background.Go(func() { c.recover(end, rings); c.keepCheckpoints() })
	c.background.Go(func() { c.feed.run(c.stop) })
	c.background.Go(c.maintain)
	return c, nil
}

// openStreams returns the open streams, oldest first.
func (c *Collector) openStreams() []*stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.openLocked()
}

func (c *Collector) openLocked() []*stream {
	return slices.SortedFunc(maps.Values(c.open), func(a, b *stream) int { return a.opened.Compare(b.opened) })
}

// maintain syncs disk buffers, and closes the streams that nobody wants any more.
func (c *Collector) maintain() {
	tick := time.NewTicker(min(syncInterval, c.config.ReapAfter))
	defer tick.Stop()
	for {
		select {
		case <-c.stop:
			return
		case <-tick.C:
		}
		for _, s := range c.openStreams() {
			s.syncRing(c.log)
			if s.abandonedFor() > c.config.ReapAfter {
				c.log.Warn("closing a stream that is idle and that no controller renews", "switch", s.source.GetSwitch())
				c.closeStream(s, nil)
			}
		}
	}
}

// Settle reads the streams up to the given counts, by epoch, and gives what is
// absent no grace. It is the back-pressure of a sender in this process, which
// sends nothing until it returns.
func (c *Collector) Settle(sent map[uint32]uint64) {
	c.engine.Flush()
	for _, s := range c.openStreams() {
		s.settle(sent[s.target.GetEpoch()])
	}
}

// Close closes every stream, with no final count, and then the history. It
// waits for every goroutine. A second Close does nothing.
func (c *Collector) Close() error {
	c.stopOnce.Do(func() { close(c.stop) })
	c.background.Wait()
	c.openMu.Lock()
	defer c.openMu.Unlock()
	c.engine.Flush()
	for _, s := range c.openStreams() {
		c.finish(s, nil)
		c.mu.Lock()
		c.unsettled[s.target.GetEpoch()] = true
		c.mu.Unlock()
	}
	c.checkpoint()
	if c.ringDir != nil {
		_ = c.ringDir.Close() // only a lock
	}
	if c.history == nil {
		return nil
	}
	if err := c.history.Close(); err != nil {
		return fmt.Errorf("the history in %s is incomplete: %w", c.config.HistoryDir, err)
	}
	return nil
}
