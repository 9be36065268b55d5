package fabric

import (
	"net/netip"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/drops"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
	"github.com/ringtap/ringtap/store"
)

// run is a fabric that ran faster than the wall clock, and has closed.
type run struct {
	*Fabric
	truth   truth
	history scan.Source
}

// simulate has drive move a new fabric's time on.
func simulate(t *testing.T, seed uint64, drive func(*Fabric)) run {
	dir := t.TempDir()
	f, err := build(t.Context(), Options{Store: dir, Seed: seed})
	testkit.Check(t, err)
	drive(f)
	f.network.drain()
	testkit.Check(t, f.Close())
	history, err := scan.Open(dir)
	testkit.Check(t, err)
	return run{f, f.network.truth, history}
}

// advance runs the simulation up to some time, and lets the collector keep up.
func (f *Fabric) advance(end time.Duration) {
	for now := f.network.now; now < end; {
		now = min(now+time.Second, end)
		f.network.runUntil(now)
		for _, n := range f.network.nodes {
			f.collector.ReadUpTo(n.Sent())
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestTheAnswersShowEachTroubleAndNoOther(t *testing.T) {
	for name, length := range map[string]time.Duration{"first": 6 * time.Second, "again": Period + 6*time.Second} {
		t.Run(name, func(t *testing.T) {
			r := simulate(t, uint64(length), func(f *Fabric) { f.advance(length) })
			episodes := 1 + int(length/Period)
			t.Run("bursts", func(t *testing.T) { r.checkBursts(t, episodes) })
			t.Run("drops", r.checkDrops)
			t.Run("connections", r.checkConnections)
			t.Run("rdma", r.checkRDMA)
			t.Run("ledgers", r.checkLedgers)
		})
	}
}

func (r run) checkBursts(t *testing.T, episodes int) {
	request := query.Bursts{Interval: time.Millisecond, Top: episodes, Largest: 1, Group: query.GroupBy(field.Src)}
	result, err := request.Run(t.Context(), r.history)
	testkit.Check(t, err)
	for _, burst := range result.Bursts[:episodes] {
		equal(t, "port", burst.Port, query.Port{Switch: BurstSwitch, Number: BurstPort})
		equal(t, "sender", burst.Groups[0].Values[0].Prefix.Addr(), BurstHost)
		equal(t, "has tail drops", burst.Dropped > 0, true)
	}
}

func (r run) checkDrops(t *testing.T) {
	result, err := drops.Request{}.Run(t.Context(), r.history)
	testkit.Check(t, err)
	var tailDrops, proved, unproved, unrecorded uint64
	for _, row := range result.Rows {
		switch {
		case row.From == BurstSwitch && row.Inside && row.Reason == store.DropQueueFull:
			tailDrops = row.Packets
		case row.From == LossyFrom && row.To == LossyTo:
			proved = row.Packets
			unproved = row.Uncertain
		case row.Packets > 0:
			t.Errorf("drops are proved where there were none: %+v", row)
		case row.To == TelemetrySwitch:
			unrecorded = row.Doubts[drops.MissingRecords]
		}
	}
	equal(t, "tail drops", tailDrops, r.truth.switched-r.truth.forwarded)
	died := r.truth.diedOnLink
	if proved > died || 4*proved <= 3*died {
		t.Errorf("%d packets died on the link; %d are proved to have, and %d are uncertain", died, proved, unproved)
	}
	equal(t, "lost records make packets uncertain", unrecorded > 0, true)
}

func (r run) checkConnections(t *testing.T) {
	var retransmitted uint64
	result, err := query.Connections{}.Run(t.Context(), r.history, func(c *query.Connection) error {
		equal(t, "refused", c.Outcome == tcptrack.Refused, c.Server == netip.AddrPortFrom(RefusingServer, RefusedPort))
		retransmitted += c.Total().Retransmissions
		return nil
	})
	testkit.Check(t, err)
	equal(t, "refusals", result.ByOutcome[tcptrack.Refused], r.truth.refusals)
	equal(t, "resets", result.ByOutcome[tcptrack.Reset], 0)
	equal(t, "unanswered", result.ByOutcome[tcptrack.Unanswered], 0)
	equal(t, "nearly all closed", result.ByOutcome[tcptrack.Open] < 15, true)
	// This needs a seed for which the burst takes no connection's whole window. Past the full queue, its repeats would look new.
	equal(t, "retransmissions", retransmitted, r.truth.retransmitted)
	equal(t, "there are both", min(r.truth.refusals, retransmitted) > 0, true)
}

func (r run) checkRDMA(t *testing.T) {
	result, err := query.RDMA{}.Run(t.Context(), r.history, func(d *query.QPDirection) error {
		equal(t, "has NAKs", d.AllNAKs() > 0, d.Src == StormReceiver && d.QP == StormQP)
		equal(t, "has repeats", d.Repeated > 0, d.Src == StormSender && d.QP == StormReceiverQP)
		return nil
	})
	testkit.Check(t, err)
	equal(t, "directions", result.Directions, 8)
	equal(t, "sequence NAKs", result.Total.NAKs[query.NAKSequence], r.truth.sequenceNAKs)
	equal(t, "RNR NAKs", result.Total.NAKs[query.NAKReceiverNotReady], r.truth.notReadyNAKs)
	equal(t, "there are CNPs", result.Total.CNPs > 0, true)
}

func (r run) checkLedgers(t *testing.T) {
	streams := r.collector.Status(0).Streams
	equal(t, "streams", len(streams), len(r.network.nodes))
	var sent uint64
	for _, s := range streams {
		var lost uint64
		if s.Source.Switch == TelemetrySwitch {
			lost = r.truth.lostRecords
		}
		equal(t, "exact", s.Ledger.Exact, true)
		equal(t, "lost", s.Ledger.Lost, lost)
		equal(t, "stored", s.Ledger.Collected-s.Ledger.Unstored, s.Ledger.Sent-lost)
		sent += s.Ledger.Sent
	}
	equal(t, "records", sent, r.truth.switched)
}

func TestAStallIsSkippedAndLooksLikeNoDrop(t *testing.T) {
	r := simulate(t, 1, func(f *Fabric) {
		n := f.network
		f.advance(burstTime.start + time.Millisecond) // so that a queue is full
		wall := n.powerOn.Add(time.Minute)
		n.catchUp(wall)
		equal(t, "little was simulated", n.now < burstTime.start+maxLag, true)
		equal(t, "it has caught up", n.fromWallTime(wall)-n.now < time.Millisecond, true)
		f.advance(lossyTime.start)
	})
	result, err := drops.Request{}.Run(t.Context(), r.history)
	testkit.Check(t, err)
	equal(t, "proved", result.Proved, r.truth.switched-r.truth.forwarded)
	equal(t, "uncertain", result.Uncertain, 0)
}

func TestStartRunsTrafficUntilClose(t *testing.T) {
	f, err := Start(t.Context(), Options{Store: t.TempDir()})
	testkit.Check(t, err)
	hasRecords := func() bool { return f.collector.Status(0).Streams[0].Ledger.Collected > 0 }
	deadline := time.Now().Add(time.Minute)
	for !hasRecords() && time.Now().Before(deadline) {
		time.Sleep(tick)
	}
	equal(t, "records arrive", hasRecords(), true)
	testkit.Check(t, f.Close())
	testkit.Check(t, f.Close())
	run{Fabric: f, truth: f.network.truth}.checkLedgers(t)
}
