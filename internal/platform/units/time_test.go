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
		"01/02/2026": "", "5": "", "25:00": "",
	} {
		got, err := ParseTime(text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q gives %v, %v", text, got, err)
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
