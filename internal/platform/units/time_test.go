package units

import (
	"testing"
	"time"
)

var now = time.Date(2026, 3, 2, 12, 0, 0, 0, time.FixedZone("", 3600))

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"5m": "2026-03-02T10:55:00Z", "-5m": "2026-03-02T10:55:00Z", "2 d ago": "2026-02-28T11:00:00Z", "now": "2026-03-02T11:00:00Z",
		"11:02": "2026-03-02T10:02:00Z", "14:02": "2026-03-01T13:02:00Z",
		"10:02:03.5Z": "2026-03-02T10:02:03.5Z", "2026-01-31": "2026-01-30T23:00:00Z",
		"2026-01-31t14:02:00.000000001z": "2026-01-31T14:02:00.000000001Z", "2026-01-31 14:02": "2026-01-31T13:02:00Z",
		"2026-01-31 14:02:00 -0500": "2026-01-31T19:02:00Z", "2026-01-31 14:02:00 UTC": "2026-01-31T14:02:00Z",
		"today": "2026-03-01T23:00:00Z", "Yesterday": "2026-02-28T23:00:00Z", "yesterday 14:02": "2026-03-01T13:02:00Z",
		"today 2pm": "2026-03-02T13:00:00Z", "2pm": "2026-03-01T13:00:00Z", "12:30 AM": "2026-03-01T23:30:00Z",
		"12pm": "2026-03-02T11:00:00Z",
		"5min": "2026-03-02T10:55:00Z", "1w": "2026-02-23T11:00:00Z", "2 hours ago": "2026-03-02T09:00:00Z",
		"1d12h":  "2026-02-28T23:00:00Z",
		"now-5m": "2026-03-02T10:55:00Z", "now + 1h": "2026-03-02T12:00:00Z", "@5": "1970-01-01T00:00:05Z",
		"1767225600": "2026-01-01T00:00:00Z", "1767225600.25": "2026-01-01T00:00:00.25Z", "1767225600001": "2026-01-01T00:00:00.001Z",
		"1767225600000000001": "2026-01-01T00:00:00.000000001Z", "2026-01-31 14:02:00+05": "2026-01-31T09:02:00Z",
		"13pm": "", "now5m": "", "now--5m": "", "20260131": "", "2026-02-30": "", "today 5m": "", "1month": "", "99999999w": "", "": "",
		"01/02/2026": "", "5": "", "25:00": "",
	} {
		got, err := ParseTime(text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestATimeOfDayEndsTheRangeThatWasMeant(t *testing.T) {
	const layout = "2 15:04"
	for _, c := range []struct{ now, since, until, want string }{
		{"09:08", "09:06", "09:30", "2 09:06 to 2 09:30"},
		{"09:08", "5m", "09:30", "2 09:03 to 2 09:30"},
		{"09:08", "09:10", "09:30", "1 09:10 to 1 09:30"},
		{"09:08", "23:50", "00:10", "1 23:50 to 2 00:10"},
		{"23:55", "23:50", "00:10", "2 23:50 to 3 00:10"},
		{"18:00", "yesterday 14:02", "14:30", "1 14:02 to 1 14:30"},
		{"18:00", "2d", "14:30", "28 18:00 to 2 14:30"},
		{"10:00", "09:30", "09:06", "2 09:30 to 2 09:06"}, // for the caller to refuse
		{"09:08", "", "09:30", "1 00:00 to 1 09:30"},
	} {
		at, _ := ParseTime("today "+c.now, now)
		from, to, err := ParseRange(c.since, c.until, at)
		got := from.Format(layout) + " to " + to.Format(layout)
		if got != c.want || err != nil {
			t.Errorf("%+v gives %s, %v", c, got, err)
		}
	}
}

func TestTimesFollowTheirZoneThroughSummerTime(t *testing.T) {
	for _, c := range []struct{ zone, now, text, want string }{
		{"Europe/Berlin", "2026-03-29T12:00:00Z", "yesterday 14:02", "2026-03-28T14:02:00+01:00"},
		{"Europe/Berlin", "2026-03-29T08:00:00Z", "14:02", "2026-03-28T14:02:00+01:00"},
		{"Europe/Berlin", "2026-03-29T22:30:00Z", "yesterday", "2026-03-29T00:00:00+01:00"},
		{"America/Santiago", "2026-09-06T15:00:00Z", "today", "2026-09-06T01:00:00-03:00"},
		{"-03:30", "2026-03-29T01:00:00Z", "today", "2026-03-28T00:00:00-03:30"},
		{"utc", "2026-03-29T01:00:00Z", "1am", "2026-03-29T01:00:00Z"},
	} {
		zone, err := ParseZone(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(time.RFC3339, c.now)
		got, err := ParseTime(c.text, at.In(zone))
		if got.Format(time.RFC3339) != c.want || err != nil {
			t.Errorf("%+v gives %v, %v", c, got, err)
		}
	}
	for _, text := range []string{"", "Mars/Olympus", "+2:00:00", "../zoneinfo/UTC"} {
		_, err := ParseZone(text)
		if err == nil {
			t.Errorf("%q is taken as a zone", text)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("2026-01-31 14:02:00 -0500")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTime(text, now)
		if err == nil && got.UTC().Year() > 0 && got.UTC().Year() < 9999 {
			again, err := ParseTime(got.UTC().Format(time.RFC3339Nano), now)
			if err != nil || !again.Equal(got) {
				t.Errorf("%q gives %v, which reads back as %v", text, got, again)
			}
		}
	})
}
