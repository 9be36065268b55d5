package robustness

import (
	"errors"
	"strings"
	"testing"
	"time"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/p4rt"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// After the restarts, the standby's stream has the counter cell that the frozen collector's stream had.
func TestAnotherStreamsCountIsNotBooked(t *testing.T) {
	s := newSite(t)
	s.layout.standby = s.c2
	s.begin("--store STORE")
	s.send(1000)
	s.c1.awaitStored()
	thaw := freeze(s.c1.process)
	s.controller.Kill()
	s.killSwitch()
	s.startSwitch()
	s.startController()
	s.c2.awaitRecords()
	s.tapRestored()
	s.send(5000)
	thaw()
	s.c1.awaitClosed(1)
	s.settle()
	s.wantAllStored(s.finish())
}

// changeUnderLoad changes the layout under traffic. The old stream at c1 must close, and every ledger must be exact.
func (s *site) changeUnderLoad(change func()) outcome {
	s.Helper()
	s.begin("--store STORE")
	s.load()
	s.c1.awaitRecords()
	change()
	s.c1.awaitClosed(1)
	for _, c := range s.layout.collectors {
		c.awaitRecords()
	}
	o := s.finish()
	for _, ledger := range o.books.Kept {
		if !ledger.Exact {
			s.Errorf("a ledger is not exact: %+v", ledger)
		}
	}
	return o
}

func TestARenameUnderTrafficLosesNothing(t *testing.T) {
	s := newSite(t)
	o := s.changeUnderLoad(func() {
		s.layout.name = "edge2"
		s.writeConfig()
	})
	s.wantAllStored(o)
}

func TestARenameWhileTheControllerIsDownClosesTheOldStream(t *testing.T) {
	s := newSite(t)
	o := s.changeUnderLoad(func() {
		s.controller.Kill()
		s.layout.name = "edge2"
		s.writeConfig()
		s.startController()
	})
	s.wantAllStored(o)
}

func (s *site) moveByApply() {
	s.controller.Stop()
	s.c2.start()
	s.layout.collectors = []*collector{s.c2}
	s.writeConfig()
	s.apply()
}

func TestAMoveOnOnePortLosesNothing(t *testing.T) {
	s := newSite(t)
	s.c2.plugInto(s.c1.port)
	s.wantAllStored(s.changeUnderLoad(s.moveByApply))
}

// The port and the stream change in two writes. The frames between them go to the old collector by the new port.
func TestAMoveBetweenPortsCountsWhatItLoses(t *testing.T) {
	s := newSite(t)
	o := s.changeUnderLoad(s.moveByApply)
	lost := s.ask("flows", "--store", s.c1.store()).Lost
	if o.stored+lost != o.sent || o.truth.Untapped > 0 {
		t.Errorf("of %d records, %d are stored and %d lost, and %d packets had none", o.sent, o.stored, lost, o.truth.Untapped)
	}
}

func TestANewCollectorThatIsDownCostsNothing(t *testing.T) {
	for name, collectors := range map[string]func(*site) []*collector{
		"beside the old one":      (*site).collectors,
		"in place of the old one": func(s *site) []*collector { return []*collector{s.c2} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.begin("--store STORE")
			s.layout.collectors = collectors(s)
			s.writeConfig()
			s.await(s.controller, "collector c2 .* does not answer")
			s.send(1000)
			s.c2.start()
			s.awaitReady()
			s.wantAllStored(s.finish())
		})
	}
}

func TestAGapThatNobodyRemembersIsUnaccounted(t *testing.T) {
	s := newSite(t)
	s.begin("")
	s.send(1000)
	s.controller.Kill()
	s.c1.process.Kill()
	s.send(5000)
	s.c1.start()
	s.startController()
	s.settle()
	s.c1.awaitStatus(func(status *api.GetStatusResponse) error {
		for _, sw := range status.GetSwitches() {
			if sw.GetCounters().GetUnaccounted() >= 6000 {
				return nil
			}
		}
		return errors.New("the 6,000 records are not unaccounted")
	})
	advice, _, _ := s.try("controller", "doctor", "--config", s.configPath)
	if !strings.Contains(string(advice), "streams that no collector remembers") {
		t.Errorf("the doctor says:\n%s", advice)
	}
	s.finish()
}

// awaitTakeover waits for records at the standby. A limit of 2 s would fail on a loaded machine, so the time is only logged.
func (s *site) awaitTakeover() {
	s.Helper()
	start := time.Now()
	s.layout.standby.awaitRecords()
	s.note("the standby took over after %v", time.Since(start).Round(time.Millisecond))
}

func TestAStandbyTakesOverFromACollectorFrozenInACall(t *testing.T) {
	for _, method := range []string{"OpenStream", "CloseStream"} {
		t.Run(method, func(t *testing.T) {
			s := newSite(t)
			s.layout.standby = s.c2
			p := s.c1.behindProxy()
			s.begin("--store STORE")
			s.load()
			var thaw func()
			frozen := p.at(p.before, method, func() { thaw = freeze(s.c1.process) })
			s.replaceStreams()
			s.awaitDone(frozen)

			s.awaitTakeover()
			testkit.Eventually(t, func() error {
				err := s.ready()
				if err == nil || !strings.Contains(err.Error(), "c1") {
					return errors.Join(errors.New("/readyz does not name the frozen collector"), err)
				}
				return nil
			})
			thaw()
			s.settle()
			s.finish()
		})
	}
}

func TestAStandbyTakesOverWhenOnlyTheFramesLinkFails(t *testing.T) {
	s := newSite(t)
	s.layout.standby = s.c2
	s.begin("--store STORE")
	s.load()
	s.c1.awaitRecords()
	mend := s.c1.cutFrames()
	s.awaitTakeover()
	mend()
	s.settle()
	s.finish()
}

func TestATakenCloneSessionOpensNoStreams(t *testing.T) {
	s := newSite(t)
	s.begin("")
	s.controller.Stop()
	s.run("controller", "remove", "--config", s.configPath) // which leaves the program
	write := func(kind p4.Update_Type) {
		client := p4rt.NewClient(s.dial(switchAddress), p4rt.Identity{Election: 1000})
		leave, err := client.Arbitrate(t.Context())
		check(t, err)
		defer leave()
		session := &p4.CloneSessionEntry{SessionId: 200, Replicas: []*p4.Replica{p4rt.NewReplica(2)}}
		_, err = client.Write(t.Context(), p4rt.Update{Type: kind, Entity: p4rt.SessionEntity(session)})
		check(t, err)
	}
	write(p4.Update_INSERT)
	before := len(s.c1.status().Streams)
	s.startController()
	s.await(s.controller, "clone session 200 is in use")
	time.Sleep(2 * time.Second)
	opened := len(s.c1.status().Streams) - before
	if opened > 0 {
		t.Errorf("%d streams were opened for a session that is taken", opened)
	}

	write(p4.Update_DELETE)
	s.settle()
	s.finish()
}
