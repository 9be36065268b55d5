// Package fabric runs a small leaf/spine fabric in one process, with trouble planted in it. The soft switches, their
// controller and the collector are the real ones. The hosts and cables are simulated, just behind the wall clock.
//
//	fabric.go, tap.go          start and stop the real parts
//	clock.go, events.go        simulated time, and how it follows the wall clock
//	topology.go                the hosts, switches and cables
//	network.go, node.go        a packet's way over them
//	packet.go, frame.go        a packet's fields, and its bytes
//	tcp*.go, dialogue.go       TCP, and the programs that talk over it
//	roce*.go                   RoCE's queue pairs
//	traffic.go, trouble.go     who talks to whom, and what goes wrong when
package fabric

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/service"
)

// Options describes a Fabric.
type Options struct {
	// Store is the history's directory.
	Store string
	// Seed decides the traffic. One seed always gives the same packets.
	Seed uint64
	// Log may be nil.
	Log *slog.Logger
}

// Fabric is four switches that write to one collector, and the hosts whose packets cross them.
type Fabric struct {
	// Service is the collector's, with its Query set.
	Service *service.Service
	// Address is where Service is served, on loopback.
	Address string

	network   *network
	collector *collector.Collector
	undo      []func() error // Close runs these, last first
	closeOnce sync.Once
	closeErr  error
}

// Start returns once the switches are programmed and traffic runs. ctx bounds only the start: the fabric runs until Close.
func Start(ctx context.Context, o Options) (*Fabric, error) {
	f, err := build(ctx, o)
	if err != nil {
		return nil, err
	}
	f.network.skipTo(time.Now())
	f.background(f.network.followWallClock)
	return f, nil
}

// build returns a fabric whose switches are programmed, and whose simulated time stands still.
func build(ctx context.Context, o Options) (*Fabric, error) {
	if o.Store == "" {
		return nil, errors.New("the fabric needs a directory for its history")
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	f := new(Fabric)
	if err := f.start(ctx, o); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fabric) start(ctx context.Context, o Options) error {
	telemetry, err := f.startCollector(o)
	if err != nil {
		return err
	}
	f.network, err = newNetwork(o.Seed, telemetry.Send)
	if err != nil {
		return err
	}
	for i, node := range f.network.nodes {
		if err := f.program(ctx, node, byte(i), o.Log); err != nil {
			return err
		}
	}
	f.network.startTraffic()
	f.network.plantTroubles()
	return nil
}

// background runs a job on a goroutine of its own. Close ends the job's context, and waits for it.
func (f *Fabric) background(job func(context.Context)) {
	running, stop := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { job(running) })
	f.onClose(func() {
		stop()
		done.Wait()
	})
}

func (f *Fabric) onClose(step func()) {
	f.undo = append(f.undo, func() error {
		step()
		return nil
	})
}

// Close stops the traffic, closes the streams with the switches' final counts, and closes the history.
// A second Close returns what the first did.
func (f *Fabric) Close() error {
	f.closeOnce.Do(func() {
		for _, undo := range slices.Backward(f.undo) {
			f.closeErr = errors.Join(f.closeErr, undo())
		}
	})
	return f.closeErr
}
