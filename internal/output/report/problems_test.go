package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/ringtap/ringtap/internal/platform/doctor"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// wantProblems checks how each problem begins. A problem's text is its status, its switch or "-", and its detail.
func wantProblems(t *testing.T, got []doctor.Check, want ...string) {
	t.Helper()
	var texts []string
	for _, c := range got {
		where := "-"
		if c.Switch != nil {
			where = *c.Switch
		}
		texts = append(texts, fmt.Sprint(c.Status, " ", where, " ", c.Detail))
	}
	if len(texts) != len(want) || got == nil {
		t.Fatalf("got %q, want %q", texts, want)
	}
	for i, text := range texts {
		if !strings.HasPrefix(text, want[i]) {
			t.Errorf("got %q, want %q", text, want[i])
		}
	}
}

// healthy returns the status of two switches that each send 10,000 records a second, and lose none.
func healthy() *api.GetStatusResponse {
	now := timestamppb.New(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	status := &api.GetStatusResponse{Now: now, Device: new(api.Device)}
	for i, name := range []string{"leaf", "spine"} {
		status.Streams = append(status.Streams, &api.Stream{
			Source: &api.Source{Switch: name}, Target: &api.Target{Epoch: uint32(i)}, State: api.StreamState_STREAM_STATE_OPEN,
			Ledger: &api.Ledger{Sent: 5000, Collected: 5000}, Newest: 5000, RecordsPerSecond: new(10_000.0), LastRecord: now,
		})
		counters := &api.SwitchCounters{Matched: 5000, Cloned: 5000, Sent: 5000}
		status.Switches = append(status.Switches, &api.Switch{Name: name, Relayed: now, Counters: counters})
	}
	return status
}

func TestProblemsNameTheirSwitchAndPutFaultsFirst(t *testing.T) {
	wantProblems(t, Problems(healthy(), healthy()))

	s := healthy()
	s.HistoryError = "the disk is full"
	s.Device.Obstacle = "no zero copy"
	s.Streams[0].Ledger = &api.Ledger{Sent: 5000, Collected: 4998, Lost: 2, Unstored: 1}
	s.Switches[0].Counters.Unaccounted = new(uint64(1200))
	longAgo := timestamppb.New(s.Now.AsTime().Add(-time.Minute))
	s.Streams[1].LastRecord = longAgo
	s.Switches[1].Relayed = longAgo
	wantProblems(t, Problems(s, s),
		"fault - the disk is full",
		"fault spine stale: no record and no counters for 1m0s",
		"warning leaf 5,000 sent, 4,998 collected, 2 lost",
		"warning - no zero copy",
		"warning leaf 1,200 records are unaccounted for",
		"warning leaf 1 record is not in the history",
	)
}

func TestClonesThatAreStillInASwitchAreNoProblem(t *testing.T) {
	behindBy := func(packets uint64) *api.GetStatusResponse {
		s := healthy()
		s.Switches[1].Counters.Cloned += packets
		return s
	}
	wantProblems(t, Problems(behindBy(100), behindBy(100)))
	wantProblems(t, Problems(behindBy(0), behindBy(5000)))
	wantProblems(t, Problems(behindBy(101), behindBy(5000)), "warning spine it has sent no record of about 5,000 packets")
}

func TestStoredProblemsGiveEachCauseWithItsCount(t *testing.T) {
	result := &query.LossesResult{Coverage: new(scan.Coverage), Switches: []query.SwitchLosses{{Switch: "leaf", Records: 5}}}
	result.Switches[0].Skipped = 3 // by choice
	wantProblems(t, StoredProblems(result))

	result.Coverage.Damaged = 2
	result.Coverage.UnknownVersion = 3
	result.Coverage.Inexact = 1
	result.Switches = []query.SwitchLosses{
		{Switch: "leaf", Gap: store.Gap{Lost: 1, Overrun: 2000, Unstored: 3}, Removed: 4},
		{Switch: "mirror", LossUnknown: true},
		{Switch: "spine", Gap: store.Gap{Lost: 9}, AtMost: true},
	}
	wantProblems(t, StoredProblems(result),
		"fault - 2 parts of the history cannot be read",
		"warning - 3 records are of a later version",
		"warning - a stream ended with no final count",
		"warning leaf 1 record is missing, sent and never collected",
		"warning leaf 2,000 records are missing, as the reader fell behind",
		"warning leaf 3 records are missing, collected and not stored",
		"warning leaf 4 records are gone",
		"warning mirror its loss is unknown",
		"warning spine up to 9 records are missing",
	)
}
