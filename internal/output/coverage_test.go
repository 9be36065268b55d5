package output

import (
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/query/scan"
)

func TestCoverageSaysNoneOnlyWhenThatIsProved(t *testing.T) {
	oldest := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	const beforeOldest = "the range starts before the oldest kept record or gap, of 2026-03-02T00:00:00Z"
	const notCounted = "; a stream is open, and its packets after 2026-03-02T00:00:00Z are not counted yet"
	for want, c := range map[string]scan.Coverage{
		"none":                  {Records: 9, Open: 1},
		"none; " + beforeOldest: {BeforeOldest: true, Oldest: &oldest},

		"none on record; " + beforeOldest + ", and older ones were removed": {
			BeforeOldest: true, Oldest: &oldest, OlderRemoved: true,
		},
		"none on record; all records have been removed":                                 {BeforeOldest: true, OlderRemoved: true},
		"none on record; damaged parts of the store that could not be read: 1":          {Damaged: 1},
		"none on record; segments that were removed from the store: 2":                  {RemovedSegments: 2},
		"none on record; segments that were left unfinished or cut short: 3":            {UnfinishedSegments: 3},
		"none on record; streams whose last records may be missing uncounted: 4":        {Inexact: 4},
		"none; records of an unknown version, which are not shown: 5 (upgrade ringtap)": {UnknownVersion: 5},

		"none up to 2026-03-02T00:00:00Z; a stream is open, and its later packets are not counted yet": {CountedUntil: &oldest},

		"unknown" + notCounted: {CountedUntil: &oldest, Uncounted: true},
		"1 of 1 records are missing (1 lost, 0 overrun, 0 unstored)" + notCounted: {Lost: 1, CountedUntil: &oldest},

		"3 of 10 records are missing (1 lost, 0 overrun, 0 unstored, 2 removed)": {Records: 7, Lost: 1, Removed: 2},
		"up to 1 of 8 records are missing (0 lost, 0 overrun, 1 unstored)":       {Records: 7, Unstored: 1, AtMost: true},
	} {
		got := Coverage(&c)
		if got != "telemetry loss: "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnEmptyStoreIsNotSaidToBeNew(t *testing.T) {
	got := Extent("h", scan.Extent{})
	if got != "h holds no records" {
		t.Errorf("got %q, though its records may have been removed", got)
	}
}
