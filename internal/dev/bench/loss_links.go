package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const memoryQueue = 64 << 20

// NeedsIsolation reports whether the link makes interfaces, and so needs a namespace of its own.
func (l *Loss) NeedsIsolation() bool { return l.Link == "veth" || l.Link == "bmv2" }

func (l *Loss) checkLink() error {
	if _, err := exec.LookPath(lab.BMv2); l.Link == "bmv2" && err != nil {
		return errors.New(lab.BMv2 + " is not on PATH: install BMv2, or use another --link")
	}
	if l.Link == "external" {
		_, err := l.externalSwitch()
		return err
	}
	return nil
}

func (l *Loss) measure(ctx context.Context, r *Run, buffer string) (err error) {
	if l.Link == "external" {
		return l.measureExternal(ctx, r)
	}
	opts := demo.RigOptions{Name: "bench", Form: roce.V2IPv4, Transport: roce.UC, Collector: collector.Config{RingSize: l.Ring}}
	if buffer == "disk" {
		if opts.Collector.RingDir, err = os.MkdirTemp(l.Dir, "ringtap-bench-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(opts.Collector.RingDir)) }()
	}
	dma, bmv2 := new(lab.DMALink), new(lab.BMv2Link)
	opts.Link = map[string]demo.Link{
		"dma": dma, "memory": &demo.MemoryLink{Queue: memoryQueue}, "udp": new(demo.UDPLink), "veth": &lab.VethLink{Engine: l.Engine}, "bmv2": bmv2,
	}[l.Link]
	rig, err := demo.StartRig(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rig.Close()) }()

	// A generator that cannot keep its rate stops in time all the same.
	sending, cancel := context.WithTimeout(ctx, l.Duration+l.Duration/10)
	defer cancel()
	count := uint64(max(r.TargetPPS*l.Duration.Seconds(), 1))
	writtenBefore, _ := host.DiskWritten(l.Dir)
	var played softswitch.Played
	switch l.Link {
	case "dma":
		played = dma.Play(sending, rig.Switch, r.TargetPPS, count)
	case "bmv2":
		played = bmv2.Play(sending, r.TargetPPS, count)
	default:
		played = rig.Switch.Flood(sending, r.TargetPPS, count)
	}
	status, err := rig.Finish(ctx)
	if err != nil {
		return err
	}
	if written, known := host.DiskWritten(l.Dir); known && buffer == "disk" {
		r.DiskBytes = new(written - writtenBefore)
	}
	c := status.GetSwitches()[0].GetCounters()
	r.OfferedPPS, r.SwitchDropped = float64(c.GetMatched())/played.Elapsed.Seconds(), c.GetCloned()-c.GetSent()
	r.book(status.GetStreams(), status.GetDevice().GetEngine())
	return nil
}

func (r *Run) book(streams []*api.Stream, engine string) {
	books := report.NewBooks(streams, nil)
	t := books.Totals()
	r.Engine, r.Sent, r.Collected, r.Lost, r.Overrun = engine, t.Sent, t.Collected, t.Lost, t.Overrun
	for _, s := range books.Streams {
		var mode string
		r.Buffer, mode, _ = strings.Cut(s.Buffer, " ")
		r.RingBytes, r.DiskMode = int64(s.RingBytes), report.TextOrNil(strings.Trim(mode, "()"))
	}
}

func (l *Loss) externalSwitch() (*config.Switch, error) {
	cfg, err := config.Load(l.Config)
	if err != nil {
		return nil, err
	}
	if len(cfg.Switches) != 1 {
		return nil, fmt.Errorf("%s has %d switches: give a config with the one to measure", l.Config, len(cfg.Switches))
	}
	return cfg.Switches[0], controller.Check(cfg, controller.Options{Insecure: l.Insecure})
}

func (l *Loss) setRate(rate float64) error {
	text := strconv.FormatFloat(rate, 'f', 0, 64)
	cmd := exec.Command("sh", "-c", strings.ReplaceAll(l.SetRate, "{rate}", text))
	cmd.Env = append(os.Environ(), "RATE="+text)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("--set-rate fails for rate %s (%w): %s", text, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// externalSettling is how long a generator gets to reach its rate, or to stop.
const externalSettling = 500 * time.Millisecond

// measureExternal gives the run a stream of its own, and reads the rate from the switch's counter.
func (l *Loss) measureExternal(ctx context.Context, r *Run) (err error) {
	cfg, err := l.externalSwitch()
	if err != nil {
		return err
	}
	driver, lasting := controller.NewDriver(cfg, controller.Options{Insecure: l.Insecure}), context.WithoutCancel(ctx)
	defer driver.Close()
	if err = errors.Join(l.setRate(0), driver.Remove(ctx)); err == nil {
		err = driver.Apply(ctx)
	}
	if err != nil {
		return err
	}
	var looks [3]*controller.Report
	looks[0], err = driver.Inspect(ctx)
	if err == nil {
		err = l.setRate(r.TargetPPS)
	}
	for i, wait := range []time.Duration{externalSettling, l.Duration} {
		if err == nil && host.Sleep(ctx, wait) {
			looks[1+i], err = driver.Inspect(ctx)
		}
	}
	err = errors.Join(err, l.setRate(0), ctx.Err())
	time.Sleep(externalSettling)
	if err = errors.Join(err, driver.Remove(lasting)); err != nil {
		return err
	}
	last, err := driver.Inspect(lasting)
	if err != nil {
		return err
	}
	dropped := func(c *api.SwitchCounters) uint64 { return c.GetCloned() - c.GetSent() }
	r.OfferedPPS = float64(looks[2].Counters.GetMatched()-looks[1].Counters.GetMatched()) / looks[2].Read.Sub(looks[1].Read).Seconds()
	r.SwitchDropped = dropped(last.Counters) - dropped(looks[0].Counters)
	var streams []*api.Stream
	for _, opened := range looks[0].Streams {
		for _, s := range last.Streams {
			if opened.GetClosed() == nil && s.GetTarget().GetEpoch() == opened.GetTarget().GetEpoch() {
				streams = append(streams, s)
			}
		}
	}
	r.book(streams, last.Engine)
	return nil
}
