package controller_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	p4config "github.com/p4lang/p4runtime/go/p4/config/v1"
	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/collector/service"
	"github.com/ringtap/ringtap/internal/controller"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/p4rt"
	p4server "github.com/ringtap/ringtap/internal/p4rt/server"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"
)

var check = testkit.Check

// anyProgram is a soft switch that pretends to run whatever it is given.
type anyProgram struct{ p4server.Device }

func (anyProgram) Verify(*p4.ForwardingPipelineConfig) error { return nil }

type setUp struct {
	*testing.T
	config    *config.Switch
	server    *p4server.Server
	sw        *softswitch.Switch
	engine    *engine.Memory
	collector *collector.Collector
}

func (*setUp) Forward(uint16, *softswitch.Packet) {}
func (s *setUp) Send(_ uint16, frames [][]byte)   { s.engine.Send(frames) }

func (s *setUp) serve(register func(*grpc.Server)) string {
	address, stop, err := demo.Serve(register)
	check(s, err)
	s.Cleanup(stop)
	return address
}

func newSetUp(t *testing.T) *setUp {
	s := &setUp{T: t, config: demo.SwitchConfig("edge", roce.V2IPv4, roce.UC, 2), engine: engine.NewMemory(1<<20, true)}
	var err error
	s.collector, err = collector.Start(collector.Config{RingSize: 32 << 20}, s.engine)
	check(t, err)
	t.Cleanup(func() { check(t, s.collector.Close()); check(t, s.engine.Close()) })
	s.sw = softswitch.New(s)
	s.serveSwitch(anyProgram{s.sw.Device()})
	s.config.Telemetry.Addr, s.config.Telemetry.Lanes[0].Collector.Address = netip.MustParseAddr("192.0.2.1"), s.serve(service.New(s.collector).Register)
	return s
}

func (s *setUp) serveSwitch(device p4server.Device) {
	s.server = p4server.New(s.config.Device, device)
	s.config.Address = s.serve(func(g *grpc.Server) { p4.RegisterP4RuntimeServer(g, s.server) })
}

// load gives the switch a program behind the controller's back.
func (s *setUp) load(info *p4config.P4Info) {
	_, err := s.server.SetForwardingPipelineConfig(s.Context(), &p4.SetForwardingPipelineConfigRequest{
		DeviceId: s.config.Device, Action: p4.SetForwardingPipelineConfigRequest_VERIFY_AND_COMMIT, Config: &p4.ForwardingPipelineConfig{P4Info: info},
	})
	check(s, err)
}

// apply runs a new controller once, and returns its changes.
func (s *setUp) apply(opts controller.Options) (changes []string, err error) {
	opts.Changed = func(_, change string) { changes = append(changes, change) }
	d := controller.NewDriver(s.config, opts)
	defer d.Close()
	err = d.Apply(s.Context())
	return changes, err
}

func (s *setUp) mustApply() []string {
	s.Helper()
	changes, err := s.apply(controller.Options{})
	check(s, err)
	return changes
}

func (s *setUp) remove() {
	d := controller.NewDriver(s.config, controller.Options{})
	defer d.Close()
	check(s, d.Remove(s.Context()))
}

func (s *setUp) play(count uint64, rate float64) {
	if _, err := s.sw.Play(s.Context(), softswitch.Play{Source: softswitch.NewGenerator(1), Count: count, Rate: rate}); err != nil {
		s.Error(err)
	}
}

func TestApplyingTwiceChangesNothing(t *testing.T) {
	s := newSetUp(t)
	s.config.Telemetry.MaxRate, s.config.Telemetry.Transport, s.config.TapOnly = 1e6, roce.RC, []uint16{9}
	if first, second := s.mustApply(), s.mustApply(); len(first) < 8 || len(second) != 0 || strings.Contains(strings.Join(first, ""), "rkey") {
		t.Errorf("first %q, then %q", first, second)
	}
}

func TestAnotherProgramIsNeverReplacedUnasked(t *testing.T) {
	s := newSetUp(t)
	s.load(&p4config.P4Info{PkgInfo: &p4config.PkgInfo{Name: "router"}})
	changes, err := s.apply(controller.Options{})
	if testkit.Says(t, err, "switch edge", "--replace-pipeline"); len(changes) != 0 {
		t.Error(changes)
	}
	if changes, err = s.apply(controller.Options{ReplacePipeline: true}); err != nil || changes[0] != "load the pipeline" {
		t.Error(changes, err)
	}
}

func TestEachFailedUpdateHasItsOwnError(t *testing.T) {
	s := newSetUp(t)
	info, _ := p4src.V1Model()
	p4rt.Schema{Info: info}.Table(p4src.Forward).Size = 1
	s.load(info)
	s.config.Forward[3] = 4
	changes, err := s.apply(controller.Options{})
	testkit.Says(t, err, "in_port=2 -> ringtap_set_port port=1: the table is full", "in_port=3 -> ringtap_set_port port=4: the table is full")
	if !slices.Contains(changes, "add ringtap_forward in_port=1 -> ringtap_set_port port=2") || len(service.New(s.collector).Status(0).GetStreams()) != 1 {
		t.Errorf("the rest was not done: %q", changes)
	}
}

func TestANewStreamTakesOverWithNoLoss(t *testing.T) {
	s := newSetUp(t)
	s.mustApply()
	done := make(chan struct{})
	go func() { s.play(50_000, 100_000); close(done) }()
	for range 3 {
		s.config.Telemetry.DSCP++
		s.mustApply()
	}
	<-done
	s.remove()
	streams, collected := service.New(s.collector).Status(9).GetStreams(), uint64(0)
	for _, stream := range streams {
		if collected += stream.GetLedger().GetCollected(); !stream.GetLedger().GetExact() {
			t.Error(stream)
		}
	}
	if len(streams) != 4 || collected != 50_000 {
		t.Errorf("%d streams collected %d", len(streams), collected)
	}
}

func TestTheRateCapShowsAsSwitchDropped(t *testing.T) {
	s := newSetUp(t)
	s.config.Telemetry.MaxRate = 1
	s.mustApply()
	s.play(1000, 0)
	s.remove()
	status := service.New(s.collector).Status(0)
	if c, l := status.GetSwitches()[0].GetCounters(), status.GetStreams()[0].GetLedger(); c.GetCloned() != 1000 || c.GetSent() > 100 || l.GetCollected() != c.GetSent() || l.GetLost() != 0 {
		t.Error(status)
	}
}
