package collector

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/collector/message"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// A collector that is killed leaves a checkpoint, a history that has gone on a
// little past it, and perhaps ring files. Each step here can be repeated after
// another kill, since the history itself says how far each stream has come.

const endedWithCollector = "it ended when the collector stopped"

// orphan is a stream that was open when its collector was killed.
type orphan struct {
	stream *api.Stream
	ledger store.Ledger
	stored store.Stored
	last   int64 // the time of its last record, or 0
}

// leftBehind returns where the history ends and which rings are there, before any new stream adds to either.
func (c *Collector) leftBehind() (end store.Position, rings []string) {
	if c.history != nil {
		end, _ = c.history.Written()
	}
	entries, _ := os.ReadDir(c.config.RingDir) // none if rings are in memory
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ringSuffix) && !strings.HasSuffix(e.Name(), closedSuffix) {
			rings = append(rings, filepath.Join(c.config.RingDir, e.Name()))
		}
	}
	return end, rings
}

// recover runs beside the new streams, so that a large ring delays none.
func (c *Collector) recover(end store.Position, rings []string) {
	defer close(c.recovered)
	saved, streams, err := c.loadCheckpoint()
	if err != nil {
		c.log.Warn("the last collector's checkpoint is damaged, so its books are rebuilt from the records", "error", err)
	}
	orphans := map[uint32]*orphan{}
	for i, s := range streams {
		if s.GetState() == api.StreamState_STREAM_STATE_CLOSED {
			c.keepUnsettled(s)
		} else {
			orphans[s.GetTarget().GetEpoch()] = &orphan{stream: s, ledger: message.ToLedger(s.GetLedger()), stored: saved.Streams[i].Stored}
		}
	}
	if c.history != nil && (c.saved != nil || len(rings) > 0 || c.endsUnclosed(end)) {
		err = c.readTail(store.Selection{After: saved.Written, Until: end}, orphans)
	}
	for _, path := range rings {
		err = errors.Join(err, c.readRing(path, orphans))
	}
	if err != nil {
		c.log.Error("cannot recover all that the last collector left", "error", err)
	}
	for _, o := range orphans {
		c.closeOrphan(o)
	}
	c.checkpoint()
}

// endsUnclosed reports whether the last collector died before its first checkpoint: the history ends in records, not a ledger.
func (c *Collector) endsUnclosed(end store.Position) (unclosed bool) {
	if history, err := store.OpenHistory(c.config.HistoryDir); err == nil && end.Segment > 1 {
		_ = history.Blocks(store.Selection{After: store.Position{Segment: end.Segment - 1}, Until: end}, func(b store.Block) error {
			unclosed = b.Len() > 0
			return nil
		}) // readTail reports any damage
	}
	return unclosed
}

func orphanOf(orphans map[uint32]*orphan, b *store.Batch) *orphan {
	if orphans[b.Epoch] == nil {
		from, _ := b.GapSpan()
		orphans[b.Epoch] = &orphan{stream: &api.Stream{
			Source: &api.Source{Switch: b.Switch}, Target: &api.Target{Epoch: b.Epoch}, Opened: timestamppb.New(time.Unix(0, from)),
		}}
	}
	return orphans[b.Epoch]
}

func (o *orphan) take(b *store.Batch) {
	o.ledger.Add(b)
	if o.stored.Add(b); b.Len() > 0 {
		o.last = b.Clock.UnixNano(b.Record(b.Len() - 1))
	}
}

// readTail books what the history got after the checkpoint.
func (c *Collector) readTail(tail store.Selection, orphans map[uint32]*orphan) error {
	history, err := store.OpenHistory(c.config.HistoryDir)
	if err != nil {
		return err
	}
	history.Damage = func(e *store.DamageError) { c.log.Warn("the history has a damaged part", "error", e) }
	var buffer store.BlockBuffer
	return history.Blocks(tail, func(block store.Block) error {
		batches, readErr := block.Read(&buffer)
		for i := range batches {
			orphanOf(orphans, &batches[i]).take(&batches[i])
		}
		closed, err := block.Ledger()
		if closed != nil {
			delete(orphans, closed.Epoch)
		}
		return errors.Join(readErr, err)
	})
}

// readRing stores the records that the history lacks, and retires the file.
func (c *Collector) readRing(path string, orphans map[uint32]*orphan) error {
	ring, err := store.OpenRing(path)
	if err != nil {
		return err
	}
	const flushEvery = 32 << 10 // well within the history's queue
	var recovered, flushed int
	store.NewReader(ring, store.ReaderOptions{}).Finish(time.Now(), func(whole *store.Batch) {
		o := orphanOf(orphans, whole)
		next := o.stored.Next
		if whole.First+uint64(whole.Len()) <= next {
			return
		}
		b := whole.Slice(int(next-min(next, whole.First)), whole.Len())
		// What the ring no longer has was written over before it could be stored.
		b.Gap, b.GapStart = store.Gap{Lost: min(b.Gap.Lost, b.First-next)}, o.last
		b.Gap.Overrun = b.First - next - b.Gap.Lost
		if o.take(&b); c.history != nil {
			c.history.Append(&b)
			if recovered += b.Len(); recovered >= flushed+flushEvery {
				c.history.Flush()
				flushed = recovered
			}
		}
	})
	if c.history != nil {
		c.history.Flush()
		c.log.Info("recovered a ring's records", "switch", ring.Switch(), "epoch", names.Epoch(ring.Epoch()), "records", recovered)
	}
	return errors.Join(ring.Close(), keepRingFile(path, ring.Switch()))
}

func (c *Collector) closeOrphan(o *orphan) {
	s, l := o.stream, &o.ledger
	l.Sent, l.Pending = l.Sent-l.Pending, 0
	s.Ledger, s.State, s.Error = message.FromLedger(l), api.StreamState_STREAM_STATE_CLOSED, endedWithCollector
	if s.Closed = s.GetOpened(); o.last != 0 {
		s.Closed = timestamppb.New(time.Unix(0, o.last))
	}
	if c.history != nil {
		s.Ledger.Unstored = l.Collected - min(l.Collected, o.stored.Taken)
		if l.Sent > o.stored.Next {
			c.history.Append(&store.Batch{
				Switch: s.GetSource().GetSwitch(), Epoch: s.GetTarget().GetEpoch(), First: l.Sent,
				Clock: store.Clock{Wall: s.GetClosed().AsTime().UnixNano()}, Gap: store.Gap{Unstored: l.Sent - o.stored.Next},
			})
		}
	}
	c.storeLedger(s)
	c.keepUnsettled(s)
	c.log.Warn("closed a stream that the last collector left open", "switch", s.GetSource().GetSwitch(), "epoch", names.Epoch(s.GetTarget().GetEpoch()), "collected", l.Collected)
}
