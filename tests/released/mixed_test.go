package released

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// burst is how many packets a step of these tests sends. A socket's default buffer holds all their records.
const burst = 40

// withEachRelease runs a subtest for each release, with that release's build and today's.
func withEachRelease(t *testing.T, test func(t *testing.T, released, today *build)) {
	for _, commit := range releases(t) {
		t.Run(commit, func(t *testing.T) {
			released := buildOf(t, commit)
			test(t, released, buildOf(t, workingTree))
		})
	}
}

func TestEveryMixOfPrograms(t *testing.T) {
	withEachRelease(t, func(t *testing.T, released, today *build) {
		both := []*build{released, today}
		for _, collector := range both {
			for _, controller := range both {
				for _, softSwitch := range both {
					name := fmt.Sprintf("collector=%s,controller=%s,switch=%s", collector.name, controller.name, softSwitch.name)
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						s := newSite(t)
						s.startSoftSwitch(softSwitch)
						s.losesNothing(collector, controller, both)
					})
				}
			}
		}
	})
}

// losesNothing checks that every packet gives one record, as the status, tail and query of each of clients see it.
func (s *site) losesNothing(collector, controller *build, clients []*build) {
	serving := s.startCollector(collector)
	output(s.T, s.controller(controller, "apply"))

	var ports []int
	for _, client := range clients {
		tail := s.startTail(client, "--format=jsonl", burst)
		sent := s.offer(burst)
		s.samePorts("the tail of "+client.name, s.portsOf(tail()), sent)
		ports = append(ports, sent...)
	}
	epoch := s.awaitCollected(collector, s.offered).Streams[0].Epoch
	s.remove(controller)

	for _, client := range clients {
		s.checkBooks(client, ledger{Epoch: epoch, State: "closed", Exact: true, Sent: s.offered, Collected: s.offered})
	}
	serving.Stop()
	for _, client := range clients {
		if client == collector || client.name == workingTree {
			s.checkHistory(client, ports)
		} else {
			s.checkHistoryOrRefusal(client, ports)
		}
	}
}

func TestUpgradeUnderALiveStream(t *testing.T) {
	withEachRelease(t, func(t *testing.T, released, today *build) {
		for _, softSwitch := range []*build{released, today} {
			t.Run("switch="+softSwitch.name, func(t *testing.T) {
				t.Parallel()
				s := newSite(t)
				s.startSoftSwitch(softSwitch)
				s.upgrade(released, today)
			})
		}
	})
}

func TestUpgradeWhileBMv2RunsTheReleasedProgram(t *testing.T) {
	testkit.Want(t, lab.CheckBMv2())
	withEachRelease(t, func(t *testing.T, released, today *build) {
		s := newSite(t)
		s.startBMv2()
		s.upgrade(released, today)
	})
}

// upgrade lets the released controller load its P4 program and open a stream. It then replaces the controller, and after
// that the collector, each by a kill. The switch's counters must count every packet: a reload would have reset them.
func (s *site) upgrade(released, today *build) {
	collector := s.startCollector(released)
	controller := s.startController(released)
	s.awaitConfigured(released)
	stored := s.offer(burst)
	first := s.awaitCollected(released, s.offered).Streams[0].Epoch

	// Today's controller finds nothing to change, and takes over the relaying of the counters.
	controller.Kill()
	stored = append(stored, s.offer(burst)...)
	changes := output(s.T, s.controller(today, "apply", "--dry-run"))
	if changes != noChanges {
		s.Errorf("today's controller does not adopt the switch as it is:\n%s", changes)
	}
	controller = s.startController(today)
	s.awaitRelay(today)

	// It can also change the released program's tables. The packet that it has the switch ignore is not counted.
	s.writeConfig(forwarding + ", watch: [{dport: 9, ignore: true}, {}]")
	s.awaitConfigured(today)
	s.sendUDP(9)

	// The released collector dies with some records exported, and the newest likely in its ring file alone.
	s.awaitExportedAndCheckpointed()
	stored = append(stored, s.offer(burst)...)
	s.awaitCollected(released, s.offered)
	collector.Kill()
	killed := ledger{Epoch: first, State: "closed", Sent: s.offered + burst, Collected: s.offered, Lost: burst}
	s.offer(burst)
	s.awaitCloned(today)

	// Today's collector settles the old stream with the switch's count, and gets a new one.
	collector = s.startCollector(today)
	reopened := s.awaitBooks(today, "the old stream to be settled", func(now books) bool {
		return len(now.Streams) == 2 && slices.Contains(now.Streams, killed)
	})
	s.awaitConfigured(today)
	stored = append(stored, s.offer(burst)...)
	s.awaitCollected(today, len(stored))
	controller.Stop()
	s.remove(today)

	s.checkBooks(today, killed, ledger{Epoch: reopened.Streams[1].Epoch, State: "closed", Exact: true, Sent: burst, Collected: burst})
	collector.Stop()
	s.checkHistory(today, stored)
	s.samePorts("the Parquet export", s.exportedPorts(), stored)
}

// awaitExportedAndCheckpointed waits until the collector has exported some records, and has saved its open stream.
func (s *site) awaitExportedAndCheckpointed() {
	s.Helper()
	testkit.Eventually(s.T, func() error {
		exported, _ := filepath.Glob(filepath.Join(s.parquet, "records", "*", "*", "*.parquet")) // the pattern is good
		if len(exported) == 0 {
			return fmt.Errorf("no records are exported to %s", s.parquet)
		}
		_, err := os.Stat(filepath.Join(s.history, "streams.json"))
		return err
	})
}

// awaitCloned waits until the switch has dealt with every packet offered. The collector must be down.
func (s *site) awaitCloned(controller *build) {
	s.Helper()
	testkit.Eventually(s.T, func() error {
		now := decode[books](s.T, outputOfFailure(s.T, 2, s.controller(controller, "status", "--json")))
		return s.countsAll(now.Switches)
	})
}

// countsAll says how the switch's counters differ from the packets offered, or is nil.
func (s *site) countsAll(switches []switchCounters) error {
	if !slices.Equal(switches, []switchCounters{{Matched: s.offered, Cloned: s.offered}}) {
		return fmt.Errorf("%d packets were offered, and the switch counts %+v", s.offered, switches)
	}
	return nil
}

func (s *site) checkBooks(client *build, want ...ledger) {
	s.Helper()
	got := decode[books](s.T, output(s.T, s.client(client, "status", "--json")))
	if !slices.Equal(got.Streams, want) {
		s.Errorf("the status of %s has the streams\n%+v, want\n%+v", client.name, got.Streams, want)
	}
	if err := s.countsAll(got.Switches); err != nil {
		s.Errorf("the status of %s: %v", client.name, err)
	}
}

func (s *site) checkHistory(reader *build, want []int) {
	s.Helper()
	records := output(s.T, s.collector(reader, "query", "--store", s.history, "--format", "jsonl"))
	s.samePorts("the query of "+reader.name, s.portsOf(records), want)
}

// checkHistoryOrRefusal lets a release refuse a history in a later format, if it says what to do and shows no part of it.
func (s *site) checkHistoryOrRefusal(reader *build, want []int) {
	s.Helper()
	records, err := try(s.collector(reader, "query", "--store", s.history, "--format", "jsonl"))
	if err != nil {
		testkit.Says(s.T, err, "upgrade ringtap")
		want = nil
	}
	s.samePorts("the query of "+reader.name, s.portsOf(records), want)
}

// record is what tells one of a site's packets from the others, in JSON and in Parquet.
type record struct {
	DstPort int32 `json:"dport" parquet:"dport,optional"`
}

func (s *site) portsOf(jsonl string) (ports []int) {
	s.Helper()
	for _, r := range decodeAll[record](s.T, jsonl) {
		ports = append(ports, int(r.DstPort))
	}
	return ports
}

func (s *site) exportedPorts() (ports []int) {
	s.Helper()
	table := filepath.Join(s.parquet, "records")
	for _, path := range filesBelow(s.T, table, ".parquet") {
		records, err := parquet.ReadFile[record](filepath.Join(table, path))
		check(s.T, err)
		for _, r := range records {
			ports = append(ports, int(r.DstPort))
		}
	}
	return ports
}

// samePorts checks that each packet is there exactly once, in any order.
func (s *site) samePorts(where string, got, want []int) {
	s.Helper()
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.Errorf("%s has the %d packets to ports %v, want the %d to %v", where, len(got), got, len(want), want)
	}
}
