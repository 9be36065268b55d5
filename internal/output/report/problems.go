package report

import (
	"slices"

	"github.com/ringtap/ringtap/internal/platform/doctor"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// This file lists what is wrong with collection, each thing with its remedy.

// Problems takes two statuses of a collector, about doctor.Interval apart. They may be the same one.
func Problems(before, after *api.GetStatusResponse) []doctor.Check {
	r := new(doctor.Report)
	r.Collection(before, after)
	now := NewStatus(after)
	if now.Device.Obstacle != nil {
		r.Add("engine", doctor.Warning, "%s", *now.Device.Obstacle)
	}
	earlier := NewStatus(before).Switches
	for _, s := range now.Switches {
		r.Switch = &s.Name
		i := slices.IndexFunc(earlier, func(e Switch) bool { return e.Name == s.Name })
		if i >= 0 {
			s.addProblems(r, &earlier[i])
		}
	}
	for _, s := range now.Streams {
		r.Switch = &s.Switch
		if s.State == "open" && s.Unstored > 0 {
			r.Add("history", doctor.Warning, "%s not in the history: %s", areRecords(s.Unstored), unstoredRemedy)
		}
	}
	return onlyProblems(r)
}

func (s *Switch) addProblems(r *doctor.Report, earlier *Switch) {
	if s.isStale() {
		r.Add("silence", doctor.Fault, "%s", s.staleNote())
	}
	if s.Unaccounted != nil && *s.Unaccounted > 0 {
		const problem = "%s unaccounted for, from streams that no collector remembers: " +
			"give each collector a --store, which outlasts a restart"
		r.Add("ledger", doctor.Warning, problem, areRecords(*s.Unaccounted))
	}
	if s.SwitchDropped == nil || earlier.SwitchDropped == nil {
		return
	}
	// The count takes in the clones that are still in the switch, which are far fewer than those of 10 ms.
	var inSwitch uint64
	if s.RecordsPerSecond != nil {
		inSwitch = *s.RecordsPerSecond / 100
	}
	if min(*s.SwitchDropped, *earlier.SwitchDropped) > inSwitch {
		const problem = "it has sent no record of about %s that it watches: raise its max_rate, watch less, or give it more lanes"
		r.Add("switch", doctor.Warning, problem, units.Counted(*s.SwitchDropped, "packet"))
	}
}

const (
	lostRemedy     = "see whether the collector was down, look for discards on the telemetry link, or set the switch's max_rate"
	unstoredRemedy = "check the disk's speed and room, or keep a share of the flows with --store-one-in"
)

// StoredProblems lists what the records of a time range lack.
func StoredProblems(result *query.LossesResult) []doctor.Check {
	r := new(doctor.Report)
	c := result.Coverage
	if c.Damaged > 0 {
		const problem = "%s of the history cannot be read: check the disk, and restore the files from a copy"
		r.Add("history", doctor.Fault, problem, units.Counted(uint64(c.Damaged), "part"))
	}
	if c.UnknownVersion > 0 {
		r.Add("history", doctor.Warning, "%s of a later version, and not shown: upgrade ringtap", areRecords(c.UnknownVersion))
	}
	if c.Inexact > 0 || c.UnfinishedSegments > 0 {
		r.Add("ledger", doctor.Warning, "a stream ended with no final count, as when its collector stops, so its last records "+
			"may be missing uncounted: keep `controller run` running, and give the switch a standby collector for restarts")
	}
	for _, s := range result.Switches {
		r.Switch = &s.Switch
		addLosses(r, &s)
	}
	return onlyProblems(r)
}

func addLosses(r *doctor.Report, s *query.SwitchLosses) {
	add := func(count uint64, cause, remedy string) {
		if count == 0 {
			return
		}
		records := areRecords(count)
		if s.AtMost {
			records = "up to " + records
		}
		r.Add("gaps", doctor.Warning, "%s %s: %s", records, cause, remedy)
	}
	add(s.Lost, "missing, sent and never collected", lostRemedy)
	add(s.Overrun, "missing, as the reader fell behind", "raise --ring, --readers or the switch's lanes")
	add(s.Unstored, "missing, collected and not stored", unstoredRemedy)
	add(s.Removed, "gone from the history", "restore its files from a copy")
	if s.LossUnknown {
		const problem = "its loss is unknown, since the mirror does not number each packet: use ERSPAN with sequence numbers, or INT"
		r.Add("unknown loss", doctor.Warning, problem)
	}
}

func areRecords(count uint64) string {
	if count == 1 {
		return "1 record is"
	}
	return units.Count(count) + " records are"
}

// onlyProblems returns the faults, and then the warnings.
func onlyProblems(r *doctor.Report) []doctor.Check {
	problems := []doctor.Check{}
	for _, status := range []doctor.Status{doctor.Fault, doctor.Warning} {
		for _, check := range r.Checks {
			if check.Status == status {
				problems = append(problems, check)
			}
		}
	}
	return problems
}
