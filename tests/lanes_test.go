package tests

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// awaitBusyStreams waits until the collector has exactly so many open streams, and each has records.
func (r *rack) awaitBusyStreams(want int) {
	r.Helper()
	testkit.Eventually(r.T, func() error {
		status, err := r.service.GetStatus(r.Context(), new(api.GetStatusRequest))
		if err != nil {
			return err
		}
		var open, busy int
		for _, s := range status.GetStreams() {
			if s.GetState() == api.StreamState_STREAM_STATE_OPEN {
				open++
				busy += int(min(s.GetLedger().GetCollected(), 1))
			}
		}
		if open != want || busy != want {
			return fmt.Errorf("%d streams are open and %d have records, not %d", open, busy, want)
		}
		return nil
	})
}

func TestLanesComeAndGoWithNoLoss(t *testing.T) {
	bothSwitches(t, func(h host, target string) {
		s := newSite(h, target, 2, "lanes: 2, collector: [c1, c2]", "--store", "DIR", "--ring", "1MiB")
		lanes := 2
		for _, next := range []int{2, 4, 1} {
			s.editConfig(fmt.Sprint("lanes: ", lanes), fmt.Sprint("lanes: ", next))
			lanes = next
			for _, r := range s.racks {
				r.awaitBusyStreams(lanes)
			}
		}
		books := s.finish()
		offered := s.offered.Load()
		if len(books.Streams) != 8 || books.Collected != offered || books.Sent != offered {
			h.Errorf("%d packets gave %+v", offered, books)
		}

		owners := map[uint64]int{}
		var stored uint64
		for i, r := range s.racks {
			r.process.Stop()
			for _, record := range h.query(r.dir) {
				stored++
				flow := *record.Sport + *record.Dport
				if owner, seen := owners[flow]; seen && owner != i {
					h.Fatalf("collectors %d and %d share the flow of %s", owner, i, record.headers())
				}
				owners[flow] = i
			}
		}
		if stored != offered {
			h.Errorf("%d of %d packets are stored", stored, offered)
		}
	})
}

func TestAnswersAreTheSameWithLanes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var frames [][]byte
	var times []time.Time
	now := newYear
	for i := range 60_000 {
		frames = append(frames, segment(uint16(1+random.IntN(200)), uint32(i/3), ack, random.IntN(1400)))
		now = now.Add(time.Duration(1+random.IntN(40)) * time.Microsecond)
		times = append(times, now)
	}
	h := host{T: t}
	capture := writeFrames(t, frames, func(i int) time.Time { return times[i] })
	one := h.stored(capture)
	eight := h.stored(capture, "--lanes", "8", "--ring", "256KiB")

	// A record's number and epoch are those of its lane, and the soft switch's latency differs from run to run.
	ofTheRun := regexp.MustCompile(`"(seq|epoch|\w*latency\w*)":[^,}]*`)
	for _, question := range []string{
		"query",
		"flows --top 200",
		"top --group sport --top 200",
		"series --step 50ms --group sport --top 3",
		"bursts --interval 100us --top 20",
		"bursts --interval 1us --top 20 --group frame_len",
		"connections",
	} {
		answer := func(dir string) []string {
			text := h.run("collector", append(strings.Fields(question), "--store", dir, "--format", "jsonl")...).stdout
			return strings.Split(ofTheRun.ReplaceAllString(text, ""), "\n")
		}
		want, got := answer(one), answer(eight)
		if len(got) != len(want) || len(want) < 10 {
			t.Errorf("%s has %d lines with lanes, and %d without", question, len(got), len(want))
			continue
		}
		for i := range want {
			if got[i] != want[i] {
				t.Errorf("%s, line %d\n with lanes: %s\n without:    %s", question, i, got[i], want[i])
				break
			}
		}
	}
}

func TestEachLaneKeepsItsLatestClosedRing(t *testing.T) {
	h, dir := host{T: t}, t.TempDir()
	for range 2 {
		h.run("collector", "demo", "--count", "5000", "--rate", "max", "--lanes", "4", "--ring", "1MiB", "--ring-dir", dir)
	}
	rings, _ := filepath.Glob(filepath.Join(dir, "*.closed.ring"))
	records := 0
	for _, ring := range rings {
		records += len(h.query(ring))
	}
	if len(rings) != 4 || records != 5000 {
		t.Errorf("%d records are in %q", records, rings)
	}
}
