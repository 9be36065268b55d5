package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"

	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const memoryQueue = 64 << 20

// NeedsIsolation reports whether the link makes interfaces, and so needs a namespace of its own.
func (l *Loss) NeedsIsolation() bool { return l.Link == "veth" || l.Link == "bmv2" }

func (l *Loss) checkBMv2() error {
	_, err := exec.LookPath(lab.BMv2)
	if err != nil {
		return errors.New(lab.BMv2 + " is not on PATH: install BMv2, or use another --link")
	}
	return nil
}

func (l *Loss) newLink() demo.Link {
	switch l.Link {
	case "memory":
		return &demo.MemoryLink{Queue: memoryQueue}
	case "udp":
		return new(demo.UDPLink)
	case "veth":
		return &lab.VethLink{Engine: l.Engine}
	case "bmv2":
		return new(lab.BMv2Link)
	}
	return new(lab.DMALink)
}

// measure does one run.
func (l *Loss) measure(ctx context.Context, r *Run, buffer string) error {
	if l.Link == "external" {
		return l.measureExternal(ctx, r)
	}
	if !l.Store {
		return l.measureOnRig(ctx, r, buffer, "")
	}
	historyDir, remove, err := scratch(l.Dir, 0)
	if err != nil {
		return err
	}
	defer remove()
	if err := l.measureOnRig(ctx, r, buffer, historyDir); err != nil {
		return err
	}
	return r.bookHistory(ctx, historyDir)
}

// measureOnRig does a run on a rig of its own, which keeps a history unless historyDir is empty.
func (l *Loss) measureOnRig(ctx context.Context, r *Run, buffer, historyDir string) (err error) {
	opts := rigOptions(l.newLink(), l.Ring)
	opts.Lanes = l.Lanes
	opts.Collector.HistoryDir = historyDir
	var gaps atomic.Uint64
	opts.Collector.Observe = func(b *store.Batch) {
		if b.Gap.Missed() > 0 {
			gaps.Add(1)
		}
	}
	if buffer == "disk" {
		opts.Collector.RingDir, err = os.MkdirTemp(l.Dir, tempPrefix)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(opts.Collector.RingDir)) }()
	}
	rig, err := demo.StartRig(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()

	writtenBefore, _ := host.DiskWritten(l.Dir)
	var played softswitch.Played
	play := func() { played = l.play(ctx, opts.Link, rig.Switch, r.TargetPPS) }
	if l.around == nil {
		play()
	} else if err := l.around(rig.Collector, historyDir, play); err != nil {
		return err
	}
	status, err := rig.Finish(ctx)
	if err != nil {
		return err
	}
	written, known := host.DiskWritten(l.Dir)
	if known && buffer == "disk" {
		r.DiskBytes = new(written - writtenBefore)
	}
	counters := status.GetSwitches()[0].GetCounters()
	r.OfferedPPS = float64(counters.GetMatched()) / played.Elapsed.Seconds()
	r.SwitchDropped = switchDropped(counters)
	r.Gaps = new(gaps.Load())
	r.book(status.GetStreams(), status.GetDevice().GetEngine())

	// The ledger must account for all that was generated. BMv2 may drop packets before it counts them.
	want := played.Packets
	if l.Link == "bmv2" {
		want = counters.GetCloned()
	}
	accounted := r.SwitchDropped + r.Collected + r.Lost + r.Overrun
	if accounted != want {
		return fmt.Errorf("the run accounts for %d of %d records", accounted, want)
	}
	return nil
}

// play sends at a rate for the duration of a run. A generator that cannot keep the rate stops a tenth later.
func (l *Loss) play(ctx context.Context, link demo.Link, sw *softswitch.Switch, rate float64) softswitch.Played {
	var source softswitch.RecordSource
	if l.Store {
		source = everydayRecords(rate / float64(max(l.Lanes, 1)))
	}
	ctx, cancel := context.WithTimeout(ctx, l.Duration+l.Duration/10)
	defer cancel()
	count := uint64(max(rate*l.Duration.Seconds(), 1))
	switch link := link.(type) {
	case *lab.DMALink:
		return link.Play(ctx, sw, rate, count, source)
	case *lab.BMv2Link:
		return link.Play(ctx, rate, count)
	}
	if source != nil {
		return sw.FloodWith(ctx, rate, count, source)
	}
	return sw.Flood(ctx, rate, count)
}

// switchDropped returns how many clones the switch made and did not send.
func switchDropped(c *api.SwitchCounters) uint64 { return c.GetCloned() - c.GetSent() }

// book fills in a run from the ledgers of its streams.
func (r *Run) book(streams []*api.Stream, engine string) {
	books := report.NewBooks(streams, nil)
	totals := books.Totals()
	r.Engine = engine
	r.Lanes = len(streams)
	r.Sent = totals.Sent
	r.Collected = totals.Collected
	r.Lost = totals.Lost
	r.Overrun = totals.Overrun
	for _, s := range books.Streams {
		if r.Unstored != nil {
			*r.Unstored += s.Unstored
		}
		buffer, mode, _ := strings.Cut(s.Buffer, " ") // such as "disk (staged)"
		r.Buffer = buffer
		r.DiskMode = report.TextOrNil(strings.Trim(mode, "()"))
		r.RingBytes = int64(s.RingBytes)
	}
}
