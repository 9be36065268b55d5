package fabric

import (
	"context"
	"log/slog"
	"net/netip"

	"google.golang.org/grpc"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

const (
	// ringSize holds some ten seconds of one switch's records.
	ringSize    = 4 << 20
	engineQueue = 1 << 20
	maxHistory  = 512 << 20
)

// startCollector serves a collector, and returns the engine that takes the switches' frames.
func (f *Fabric) startCollector(o Options) (*engine.Memory, error) {
	eng := engine.NewMemory(engineQueue, true)
	f.undo = append(f.undo, eng.Close)

	config := collector.Config{RingSize: ringSize, HistoryDir: o.Store, History: store.HistoryOptions{MaxSize: maxHistory}, Log: o.Log}
	c, err := collector.Start(config, eng)
	if err != nil {
		return nil, err
	}
	f.collector = c
	f.undo = append(f.undo, c.Close)

	f.Service = service.New(c)
	queries := service.QueryConfig{Dir: o.Store, CPU: 1, MaxQuestions: 32}
	f.Service.Query = service.NewQuery(queries, func() books.Status { return c.Status(0) })
	f.Address, err = f.serve(f.Service.Register)
	return eng, err
}

// program has a controller program a switch, and leaves it running. The index gives the switch its addresses.
func (f *Fabric) program(ctx context.Context, n *node, index byte, log *slog.Logger) error {
	address, err := f.serve(func(s *grpc.Server) { n.Register(s, 0) })
	if err != nil {
		return err
	}
	config := demo.SwitchConfig(n.name, roce.V2IPv4, roce.UC, 0)
	config.Address = address
	config.Forward = n.forwarding
	config.Telemetry.Drops = true
	config.Telemetry.MAC = roce.MAC{2, 0, 0, 0, 1, index}
	config.Telemetry.Addr = netip.AddrFrom4([4]byte{192, 0, 2, 11 + index})
	config.Telemetry.Lanes[0].Collector.Address = f.Address
	if err := config.Telemetry.SetLanesEach(1); err != nil {
		return err
	}

	driver := controller.NewDriver(config, controller.Options{ClockZero: f.network.clockZero, Log: log})
	f.onClose(driver.Close)
	if err := driver.Apply(ctx); err != nil {
		return err
	}
	f.undo = append(f.undo, func() error { return driver.Remove(context.WithoutCancel(ctx)) })
	f.background(driver.Run)
	return nil
}

func (f *Fabric) serve(register func(*grpc.Server)) (string, error) {
	address, stop, err := demo.Serve(register)
	if err != nil {
		return "", err
	}
	f.onClose(stop)
	return address, nil
}
