package tests

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

const (
	recovery = 2 * time.Second         // the longest that records may take to come again
	outage   = 1500 * time.Millisecond // longer than any time-out in a pass of the controller
)

// losesNothing checks that every packet gave one record, in one stream for each collector.
func (s *site) losesNothing() report {
	s.Helper()
	b := s.finish()
	n := s.offered.Load()
	if len(b.Streams) != len(s.racks) || b.Collected != n || b.Sent != n || b.Switches[0] != (switchCounts{"edge1", n, n, 0}) {
		s.Errorf("%d packets gave %+v", n, b)
	}
	return b
}

func TestTheControllerComesAndGoes(t *testing.T) {
	bothSwitches(t, func(h host, target string) {
		s := newSite(h, target, 1, "collector: c1")
		s.controller.Kill()
		s.racks[0].awaitRecords()
		s.startController()
		s.awaitMetric(7472, `ringtap_controller_switch_failing{switch="edge1"}`, 0)

		heal := s.partition(toTheSwitch, fromTheSwitch, "tcp dport 7470")
		s.awaitMetric(7472, `ringtap_controller_switch_up{switch="edge1"}`, 0)
		code, why := s.get("http://127.0.0.1:7472/readyz")
		if code != 503 || !strings.Contains(why, "switch edge1") {
			h.Errorf("readiness is %d: %s", code, why)
		}
		s.racks[0].awaitRecords()
		heal()
		s.awaitMetric(7472, `ringtap_controller_switch_failing{switch="edge1"}`, 0)
		n := s.metric(7472, `ringtap_controller_changes_total{switch="edge1"}`)
		if n != 0 {
			h.Errorf("it made %v changes", n)
		}
		s.losesNothing()
	})
}

func TestASecondControllerStandsByAndTakesOver(t *testing.T) {
	bothSwitches(t, func(h host, target string) {
		s := newSite(h, target, 1, "collector: c1")
		s.awaitMetric(7472, `ringtap_controller_switch_primary{switch="edge1"}`, 1)
		second := h.start("controller", "run", "--config", s.config, "--election-id", "5")
		h.await(second, "standing by")
		s.controller.Kill()
		h.await(second, "taking over")
		s.editConfig("forward: [", "forward: [{from: 2, to: 1}, ")
		h.await(second, "add ringtap_forward in_port=2")
		s.controller = second
		s.losesNothing()
	})
}

func TestAConfigIsReloadedWithNoLoss(t *testing.T) {
	bothSwitches(t, func(h host, target string) {
		s := newSite(h, target, 1, "collector: c1")
		s.editConfig("    forward:", "    watch: [{proto: udp, ignore: true}, {port: 443}]\n    forward:")
		h.await(s.controller, `delete ringtap_watchlist priority=1000 -> ringtap_watch`)
		s.editConfig("port: 443}", "prot: 443}")
		h.await(s.controller, `the old one stays.*ringtap.yaml:7: unknown key \\"prot\\": did you mean`)
		s.awaitMetric(7472, "ringtap_controller_config_refused", 1)
		s.editConfig("{proto: udp, ignore: true}, {prot: 443}", "{proto: tcp}")
		plan := h.run("controller", "apply", "--dry-run", "--config", s.config).stdout
		if !strings.Contains(plan, "edge1: ") {
			h.Error(plan)
		}
		h.await(s.controller, `delete ringtap_watchlist proto=17 priority=1000`)
		s.controller.Signal(syscall.SIGHUP)
		h.await(s.controller, `(?s)(msg=reloaded.*){3}`)
		s.racks[0].awaitRecords()
		s.losesNothing()
	})
}

func TestASwitchThatIsDownOrGoneDelaysNoOther(t *testing.T) {
	s := newSite(newHost(t), "soft", 1, "collector: c1")
	s.partition("tcp dport 9560")
	const unreachable = "{name: dark, address: 127.0.0.1:9560, target: soft, " +
		"telemetry: {collector: c1, port: 3, mac: 02-00-00-00-00-09, ip: 192.0.2.9}}"
	s.editConfig("switches:\n", "switches:\n  - "+unreachable+"\n")
	s.editConfig("name: edge1", "name: edge2")
	s.await(s.controller, `close stream \S+ at collector c1" switch=edge1`)
	s.awaitMetric(7472, `ringtap_controller_switch_failing{switch="edge2"}`, 0)
	s.racks[0].awaitRecords()
	b := s.racks[0].status()
	if len(b.Streams) != 2 || !b.Streams[0].Exact || b.Streams[0].State != "closed" || b.Streams[1].Switch != "edge2" ||
		strings.Contains(s.controller.Output(), "delete ringtap_forward") {
		t.Errorf("%+v", b)
	}
}

func TestTheCollectorComesAndGoes(t *testing.T) {
	for name, flags := range map[string]string{
		"nothing on disk": "",
		"a history":       "--store DIR",
		"a disk ring":     "--store DIR --buffer disk",
	} {
		t.Run(name, func(t *testing.T) {
			bothSwitches(t, func(h host, target string) {
				collectorComesAndGoes(newSite(h, target, 1, "collector: c1", strings.Fields(flags)...), flags)
			})
		})
	}
}

func collectorComesAndGoes(s *site, flags string) {
	r := s.racks[0]
	time.Sleep(outage) // past a checkpoint
	before := r.collected()
	time.Sleep(time.Second)
	r.process.Kill()
	time.Sleep(outage)
	r.startCollector()
	took := r.awaitRecords()
	if took > recovery {
		s.Errorf("records came %v after the collector's return", took)
	}
	heal := r.partition(offLoopback)
	time.Sleep(outage)
	heal()
	took = r.awaitRecords()
	if took > recovery {
		s.Errorf("records came %v after the partition", took)
	}

	b := s.finish()
	if len(b.Streams) != 2 || b.Sent != s.offered.Load() || b.Switches[0].Cloned != b.Sent {
		s.Fatalf("%d packets gave %+v", s.offered.Load(), b)
	}
	killed, cut := b.Streams[0], b.Streams[1]
	if killed.Exact || killed.Collected < before || len(killed.Missing) != 1 || killed.Missing[0][1] != killed.Sent-1 ||
		!cut.Exact || len(cut.Missing) != 1 {
		s.Errorf("%d had been collected; then %+v", before, b)
	}
	if flags == "" {
		return
	}
	r.process.Kill()
	r.startCollector()
	r.process.Stop()
	records := s.query(r.dir)
	note := s.run("collector", "query", "--store", r.dir, "--format", "csv").stderr
	distinct := map[string]bool{}
	for _, record := range records {
		distinct[record.identity()] = true
	}
	n := uint64(len(records))
	statesTheLoss := strings.Contains(strings.ReplaceAll(note, ",", ""), fmt.Sprintf("%d of %d records are missing", b.Sent-n, b.Sent))
	diskRingLeftUnstored := strings.Contains(flags, "disk") && killed.Unstored != 0
	if n != b.Collected-killed.Unstored || len(distinct) != len(records) || n < before || diskRingLeftUnstored || !statesTheLoss {
		s.Errorf("the history has %d records, %d of them different, and says %q; the ledgers are %+v", n, len(distinct), note, b)
	}
}

func (r record) identity() string { return fmt.Sprint(r.headers(), r.Seq) }

// Both services restart, as in an upgrade. The gap must be counted as lost, though the controller keeps no state.
func TestBothServicesStopAndStart(t *testing.T) {
	s := newSite(newHost(t), "soft", 1, "collector: c1", "--store", "DIR")
	s.controller.Stop()
	s.racks[0].process.Stop()
	time.Sleep(300 * time.Millisecond)
	s.racks[0].startCollector()
	s.startController()
	s.racks[0].awaitRecords()
	b := s.finish()
	if len(b.Streams) != 2 || b.Sent != s.offered.Load() || b.Streams[0].Lost == 0 || b.Streams[0].Unstored != 0 {
		t.Errorf("%d packets gave %+v", s.offered.Load(), b)
	}
}

func TestTheSwitchComesAndGoes(t *testing.T) {
	bothSwitches(t, func(h host, target string) {
		s := newSite(h, target, 1, "collector: c1")
		s.sw.Kill()
		s.awaitMetric(7472, `ringtap_controller_switch_up{switch="edge1"}`, 0)
		s.sw = h.startSwitch(target, s.ports)
		h.await(s.controller, "(?s)load the pipeline.*all is well again")
		s.racks[0].awaitRecords()
		h.plug("end2").received(h.T, 4)

		heal := s.partition(toTheSwitch, fromTheSwitch)
		s.awaitMetric(7472, `ringtap_controller_switch_up{switch="edge1"}`, 0)
		heal()
		s.awaitMetric(7472, `ringtap_controller_switch_failing{switch="edge1"}`, 0)
		b := s.finish()
		if len(b.Streams) != 2 || b.Streams[0].Exact || b.Streams[0].State != "closed" || !b.Streams[1].Exact || b.Streams[1].Lost != 0 {
			h.Errorf("%+v", b)
		}
	})
}

func TestAStandbyTakesOver(t *testing.T) {
	bothSwitches(t, func(h host, target string) {
		s := newSite(h, target, 2, "collector: c1, standby: c2")
		first, standby := s.racks[0], s.racks[1]
		for _, fail := range []func() (mend func()){
			func() func() {
				first.process.Kill()
				return first.startCollector
			},
			func() func() { return first.partition(offLoopback) },
		} {
			s.awaitMetric(7472, `ringtap_controller_collector_up{collector="c1",switch="edge1"}`, 1)
			mend := fail()
			took := standby.awaitRecords()
			if took > recovery {
				h.Errorf("the standby took over after %v", took)
			}
			mend()
			first.awaitRecords()
			s.awaitMetric(7472, `ringtap_controller_standby_active{switch="edge1"}`, 0)
			time.Sleep(200 * time.Millisecond) // for the standby's last records
		}
		b := s.finish()
		if b.Sent != s.offered.Load() {
			h.Errorf("%d packets gave %+v", s.offered.Load(), b)
		}
	})
}

func TestFlowsSpreadOverEightCollectors(t *testing.T) {
	bothSwitches(t, func(h host, target string) {
		s := newSite(h, target, 8, "collector: [c1, c2, c3, c4, c5, c6, c7, c8]", "--store", "DIR", "--ring", "1MiB")
		testkit.Eventually(h.T, func() error {
			if s.offered.Load() < 256 {
				return fmt.Errorf("only %d packets were sent", s.offered.Load())
			}
			return nil
		})
		s.losesNothing()
		owners := map[uint64]int{}
		for i, r := range s.racks {
			r.process.Stop()
			records := h.query(r.dir)
			for _, record := range records {
				if owner, seen := owners[*record.Sport+*record.Dport]; seen && owner != i {
					h.Fatalf("collectors %d and %d share the flow of %s", owner, i, record.headers())
				}
				owners[*record.Sport+*record.Dport] = i
			}
			if len(records) == 0 {
				h.Errorf("collector %d got nothing", i)
			}
		}
	})
}
