package units

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for hosts that have no zone files
)

// instant is a time as it was typed.
type instant struct {
	time.Time
	// clock is set if only a time of day was given. Time is then its latest occurrence.
	clock *time.Time
	// relative means that it was given by its distance from now.
	relative bool
}

// ParseTime reads an instant, in the forms that docs/filters.md lists. One that names no zone is in that of now.
func ParseTime(s string, now time.Time) (time.Time, error) {
	i, err := parseInstant(s, now)
	return i.Time, err
}

// ParseRange reads the two ends of a time range. An empty one gives the zero time.
// An end that is only a time of day is the first such time after the start, even if that is still to come.
func ParseRange(since, until string, now time.Time) (from, to time.Time, err error) {
	var start, end instant
	if since != "" {
		start, err = parseInstant(since, now)
	}
	if err == nil && until != "" {
		end, err = parseInstant(until, now)
	}
	if err != nil || since == "" || end.clock == nil || start.relative && end.After(start.Time) {
		return start.Time, end.Time, err
	}

	next := onDay(*end.clock, start.Time, 0)
	if !next.After(start.Time) {
		next = onDay(*end.clock, start.Time, 1)
	}
	if start.Before(now) && next.Sub(now) > 12*time.Hour { // more likely, the two ends are the wrong way round
		return start.Time, end.Time, nil
	}
	return start.Time, next, nil
}

func parseInstant(s string, now time.Time) (instant, error) {
	text := strings.Join(strings.Fields(strings.ToUpper(s)), " ")
	t, isEpoch := parseEpoch(text)
	if isEpoch {
		return instant{Time: t.In(now.Location())}, nil
	}
	distance, isRelative := parseDistance(text)
	if isRelative {
		return instant{Time: now.Add(distance), relative: true}, nil
	}

	day, rest, hasDay := cutDay(text, now)
	if hasDay && rest == "" {
		return instant{Time: day}, nil
	}
	clock, hasClock := parseClock(rest, now.Location())
	if !hasClock {
		return instant{}, fmt.Errorf("%q is not a time: use 5m (ago), 14:02, yesterday 2pm, 2026-01-31T14:02:00Z, or epoch seconds", s)
	}
	if hasDay {
		return instant{Time: onDate(clock, day.Year(), day.Month(), day.Day())}, nil
	}
	latest := onDay(clock, now, 0)
	if latest.After(now) {
		latest = onDay(clock, now, -1)
	}
	return instant{Time: latest, clock: &clock}, nil
}

// Fewer than nine digits with no @ before them are more likely a duration that lacks its unit, or a date.
var (
	epochSeconds = regexp.MustCompile(`^(?:@([0-9]{1,10})|([0-9]{9,10}))(?:\.([0-9]{1,9}))?$`)
	epochFiner   = regexp.MustCompile(`^@?()([0-9]{10})([0-9]{3}|[0-9]{6}|[0-9]{9})$`)
)

// parseEpoch reads the seconds since 1970, or the ms, µs or ns.
func parseEpoch(text string) (time.Time, bool) {
	m := epochSeconds.FindStringSubmatch(text)
	if m == nil {
		m = epochFiner.FindStringSubmatch(text)
	}
	if m == nil {
		return time.Time{}, false
	}
	seconds, _ := strconv.ParseInt(m[1]+m[2], 10, 64) // the patterns take only digits that fit
	nanoseconds, _ := strconv.ParseInt((m[3] + "000000000")[:9], 10, 64)
	return time.Unix(seconds, nanoseconds), true
}

// parseDistance reads how far a time lies after now: now, now+5m, or now-5m, which 5m and 5m ago mean too.
func parseDistance(text string) (time.Duration, bool) {
	text = strings.ReplaceAll(text, " ", "")
	if text == "NOW" {
		return 0, true
	}
	ahead, isAhead := strings.CutPrefix(text, "NOW+")
	if isAhead {
		d, err := ParseDuration(ahead)
		return d, err == nil
	}
	text, fromNow := strings.CutPrefix(text, "NOW-")
	if !fromNow {
		text = strings.TrimSuffix(strings.TrimPrefix(text, "-"), "AGO")
	}
	d, err := ParseDuration(text)
	return -d, err == nil
}

var dayPattern = regexp.MustCompile(`^(TODAY|YESTERDAY|[0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]|$)`)

// cutDay returns the start of the day that a text begins with, and the rest of the text.
func cutDay(text string, now time.Time) (day time.Time, rest string, ok bool) {
	m := dayPattern.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, text, false
	}
	date := now
	switch m[1] {
	case "TODAY":
	case "YESTERDAY":
		date = time.Date(now.Year(), now.Month(), now.Day()-1, 0, 0, 0, 0, time.UTC)
	default:
		var err error
		date, err = time.Parse(time.DateOnly, m[1])
		if err != nil {
			return time.Time{}, text, false
		}
	}
	day = time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, now.Location())
	if day.Day() != date.Day() { // summer time has skipped midnight
		_, day = day.ZoneBounds()
	}
	return day, text[len(m[0]):], true
}

// parseClock reads a time of day. It is in a zone of its own if it names an offset, and otherwise in the one given.
func parseClock(text string, zone *time.Location) (time.Time, bool) {
	text = strings.NewReplacer("UTC", "Z", " ", "").Replace(strings.TrimPrefix(text, "T"))
	for _, layout := range []string{"15:04:05", "15:04", "3PM", "3:04PM", "3:04:05PM"} {
		t, err := time.Parse(layout, text)
		if err == nil {
			// On this day, the zone's clock shows every time of day.
			return time.Date(2000, 1, 20, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone), true
		}
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			t, err := time.ParseInLocation(layout+offset, text, time.UTC)
			if err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

// onDay returns clock's time of day in clock's zone, some days after the day of t.
func onDay(clock, t time.Time, later int) time.Time {
	year, month, day := t.In(clock.Location()).Date()
	return onDate(clock, year, month, day+later)
}

func onDate(clock time.Time, year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), clock.Location())
}

// ParseZone reads a time zone: UTC, local, an offset such as +02:00, or a name such as Europe/Berlin.
func ParseZone(s string) (*time.Location, error) {
	switch strings.ToUpper(s) {
	case "LOCAL":
		return time.Local, nil
	case "UTC", "Z":
		return time.UTC, nil
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		t, err := time.ParseInLocation(layout, s, time.UTC)
		if err == nil {
			return t.Location(), nil
		}
	}
	zone, err := time.LoadLocation(s)
	if err != nil || s == "" {
		return nil, fmt.Errorf("%q is not a time zone: use UTC, local, +02:00, or a name such as Europe/Berlin", s)
	}
	return zone, nil
}
