package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
)

// timeRange is --since and --until as they were typed. They are read together, once --tz is known.
type timeRange struct{ since, until string }

func (r *timeRange) flags(f *pflag.FlagSet) {
	checked := func(s string) (string, error) {
		_, err := units.ParseTime(s, time.Now())
		return s, err
	}
	cli.Flag(f, &r.since, "since", "", "start at this `time`: 5m (ago), 14:02, yesterday 2pm, RFC 3339, or epoch seconds", checked)
	cli.Flag(f, &r.until, "until", "", "end before this `time`", checked)
}

// bounds reads the range in a zone, or in the local one if that is nil.
func (r *timeRange) bounds(zone *time.Location) (from, to time.Time, err error) {
	now := time.Now()
	if zone != nil {
		now = now.In(zone)
	}
	return units.ParseRange(r.since, r.until, now)
}

// zoneFlag adds --tz, which also sets the zone of all output.
func zoneFlag(f *pflag.FlagSet, to **time.Location) {
	const usage = "read and print times in this `zone`: UTC, local, +02:00 or Europe/Berlin (default: read local time, and print UTC)"
	cli.Flag(f, to, "tz", "", usage, func(s string) (*time.Location, error) {
		zone, err := units.ParseZone(s)
		if err == nil {
			output.Zone = zone
		}
		return zone, err
	})
}
