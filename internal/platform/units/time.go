package units

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads an instant: RFC 3339, a date and time in the local zone, the
// last time that the clock read 14:02, or how long before now, such as 5m.
func ParseTime(s string, now time.Time) (time.Time, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	if text == "NOW" {
		return now, nil
	}

	ago, err := ParseDuration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), "AGO"))
	if err == nil {
		return now.Add(-ago), nil
	}
	text = strings.ReplaceAll(strings.Replace(strings.Replace(text, " UTC", "Z", 1), " ", "T", 1), " ", "")
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"Z07:00", "Z0700", ""} {
			t, err := time.ParseInLocation("2006-01-02T"+clock+zone, text, now.Location())
			if err == nil {
				return t, nil
			}
			t, err = time.ParseInLocation(clock+zone, strings.ReplaceAll(text, "T", ""), now.Location())
			if err == nil {
				return lastOccurrence(t, now), nil
			}
		}
	}

	t, err := time.ParseInLocation(time.DateOnly, text, now.Location())
	if err == nil {
		return t, nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time: use 5m (ago), 14:02, or 2026-01-31T14:02:00Z", s)
}

// lastOccurrence returns the latest time, up to now, that has clock's time of day in clock's zone.
func lastOccurrence(clock, now time.Time) time.Time {
	year, month, day := now.In(clock.Location()).Date()
	t := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), clock.Location())
	if t.After(now) {
		return t.AddDate(0, 0, -1)
	}
	return t
}
