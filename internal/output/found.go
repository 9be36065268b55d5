package output

import (
	"fmt"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

// This file words what each question found, in a line.

// SomeOf counts things, of which only the highest may be shown.
func SomeOf(shown int, all uint64, noun string) string {
	if uint64(shown) < all {
		return fmt.Sprintf("the top %s of %s", units.Count(uint64(shown)), units.Counted(all, noun))
	}
	return units.Counted(all, noun)
}

// InPasses ends the words of an answer that took several passes. It is empty for one pass.
func InPasses(passes int) string {
	if passes <= 1 {
		return ""
	}
	return fmt.Sprintf(", in %d passes to stay within --max-memory", passes)
}

// RecordsFound words a result of Records.
func RecordsFound(r *query.RecordsResult) string {
	found := units.Counted(r.Count, "record")
	if r.Limited {
		found += ", the limit; as far as it was read"
	}
	return found
}

// TopFound words a result of Top.
func TopFound(r *query.TopResult) string {
	return SomeOf(len(r.Groups), r.GroupCount, "group") + " in " + units.Counted(r.Coverage.Matched, "record")
}

// SeriesFound words a result of Series.
func SeriesFound(r *query.SeriesResult) string {
	found := units.Counted(uint64(len(r.Intervals)), "interval") + " of " + units.Step(r.Step)
	if len(r.Group) > 0 {
		found += " and " + SomeOf(len(r.Groups), r.GroupCount, "group")
	}
	return found + ", from " + units.Counted(r.Coverage.Matched, "record")
}

// BurstsFound words a result of Bursts.
func BurstsFound(r *query.BurstsResult) string {
	intervals := units.Counted(uint64(len(r.Bursts)), "interval")
	return fmt.Sprintf("%s of %s, from %s", intervals, units.Step(r.Interval), units.Counted(r.Coverage.Matched, "record"))
}

// ConnectionsFound words a result of Connections, of which some have been shown.
func ConnectionsFound(shown int, r *query.ConnectionsResult) string {
	found := SomeOf(shown, r.Connections, "connection")
	var outcomes []string
	for _, outcome := range tcptrack.Outcomes {
		if r.ByOutcome[outcome] > 0 {
			outcomes = append(outcomes, units.Count(r.ByOutcome[outcome])+" "+string(outcome))
		}
	}
	if len(outcomes) > 0 {
		found += " (" + strings.Join(outcomes, ", ") + ")"
	}
	return found + InPasses(r.Passes)
}

// TimelineFound words a connection's timeline.
func TimelineFound(c *query.Connection, r *query.TimelineResult) string {
	return fmt.Sprintf("%v > %v, %s, with %s", c.Client, c.Server, c.Outcome, units.Counted(r.SegmentCount, "segment"))
}

// RDMAFound words a result of RDMA, of which some directions have been shown.
func RDMAFound(shown int, r *query.RDMAResult) string {
	total := &r.Total
	found := fmt.Sprintf("%s of queue pairs (%s, %s, %s, %s)", SomeOf(shown, r.Directions, "direction"),
		units.Counted(total.AllNAKs(), "NAK"), units.Counted(total.Repeated, "repeated PSN"),
		units.Counted(total.ECNMarked, "ECN mark"), units.Counted(total.CNPs, "CNP"))
	return found + InPasses(r.Passes)
}

// WithoutBTH words a warning about the records that RDMA has left out. It is empty if there are none.
func WithoutBTH(r *query.RDMAResult) string {
	if r.WithoutBTH == 0 {
		return ""
	}
	const warning = "left out %s to port 4791 with no BTH: load the current P4 program, or capture 128 bytes of each packet"
	return fmt.Sprintf(warning, units.Counted(r.WithoutBTH, "record"))
}
