// Package units reads and writes rates, counts, sizes and durations as people type them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	quantity  = regexp.MustCompile(`^([0-9]*\.?[0-9]+(?:e\+?[0-9]+)?) *([kmgt]?)(.*)$`)
	thousands = regexp.MustCompile(`^[1-9][0-9]{0,2}(,[0-9]{3})+($|[^0-9,])`)
)

// parse reads a number, a prefix that is a power of base, and one of suffixes.
func parse(s string, base float64, suffixes ...string) (float64, bool) {
	s = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(s)), "_", "")
	if thousands.MatchString(s) {
		s = strings.ReplaceAll(s, ",", "")
	}
	m := quantity.FindStringSubmatch(s)
	if m == nil {
		return 0, false
	}
	v, err := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		v *= math.Pow(base, float64(1+strings.Index("kmgt", m[2])))
	}
	known := m[3] == ""
	for _, suffix := range suffixes {
		known = known || m[3] == suffix
	}
	return v, err == nil && known && v < 1<<62
}

// MaxRate is the highest rate that makes sense: more than an 800 GbE port carries.
const MaxRate = 2e9

// ParseRate reads packets a second: 250k, 15M, 15Mpps. Prefixes are decimal.
func ParseRate(s string) (float64, error) {
	v, ok := parse(s, 1000, "pps", "/s")
	if !ok || v < 1 || v > MaxRate {
		return 0, fmt.Errorf("%q is not a rate: use packets a second from 1 to 2G, such as 250k or 15Mpps", s)
	}
	return v, nil
}

// ParseRateOrMax is ParseRate, and reads "max" as 0.
func ParseRateOrMax(s string) (float64, error) {
	if strings.EqualFold(s, "max") {
		return 0, nil
	}
	return ParseRate(s)
}

// ParseBitRate reads bits a second: 100M, 10Gb/s, 1.5Mbit. Prefixes are decimal.
func ParseBitRate(s string) (uint64, error) {
	v, ok := parse(s, 1000, "b/s", "bps", "bit", "bit/s")
	inBytes := strings.Contains(s, "B")
	if !ok || v < 1 || inBytes {
		return 0, fmt.Errorf("%q is not a bit rate: use bits a second, such as 100M or 10Gb/s", s)
	}
	return uint64(math.Round(v)), nil
}

// ParseCount reads a whole number above 0: 5000, 250k, 1.5M. Prefixes are decimal.
func ParseCount(s string) (uint64, error) {
	v, ok := parse(s, 1000)
	whole := math.Round(v)
	if ok && whole >= 1 && math.Abs(v-whole) < 1e-3 {
		return uint64(whole), nil
	}
	return 0, fmt.Errorf("%q is not a count: use a whole number above 0, such as 5000 or 2M", s)
}

// ParseSize reads bytes: 4096, 64MiB, 2G. Prefixes are binary.
func ParseSize(s string) (int64, error) {
	v, ok := parse(s, 1024, "b", "ib", "i")
	if !ok {
		return 0, fmt.Errorf("%q is not a size: use bytes, such as 64MiB or 2G", s)
	}
	return int64(v), nil
}

var durationPart = regexp.MustCompile(`([0-9.]+)([a-z]+)`)

// shortUnits gives the units that time.ParseDuration knows, for other spellings of them.
var shortUnits = map[string]string{"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h"}

var hoursIn = map[string]float64{"d": 24, "day": 24, "w": 7 * 24, "week": 7 * 24}

// inGoUnits rewrites a number with its unit as time.ParseDuration reads it.
func inGoUnits(part string) string {
	m := durationPart.FindStringSubmatch(part)
	number, unit := m[1], m[2]
	if len(unit) > 2 {
		unit = strings.TrimSuffix(unit, "s")
	}
	if short, known := shortUnits[unit]; known {
		return number + short
	}
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || hoursIn[unit] == 0 {
		return part
	}
	return strconv.FormatFloat(n*hoursIn[unit], 'f', -1, 64) + "h"
}

// ParseDuration reads what time.ParseDuration does, days, weeks, and units in words: 90s, 1d12h, 1w, 5min, 2 hours.
func ParseDuration(s string) (time.Duration, error) {
	text := strings.ToLower(strings.ReplaceAll(s, " ", ""))
	d, err := time.ParseDuration(durationPart.ReplaceAllStringFunc(text, inGoUnits))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration: use a number and a unit, such as 500ms, 90s, 36h or 7d", s)
	}
	return d, nil
}

// Size writes bytes with a binary prefix.
func Size(bytes int64) string {
	return scaled(float64(bytes), 1024, "B", "KiB", "MiB", "GiB", "TiB")
}

// Rate writes packets a second with a decimal prefix.
func Rate(pps float64) string { return scaled(pps, 1000, "pps", "kpps", "Mpps", "Gpps") }

// BitRate writes bits a second with a decimal prefix.
func BitRate(bps float64) string { return scaled(bps, 1000, "b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s") }

func scaled(v, base float64, names ...string) string {
	for ; math.Round(v*10)/10 >= base && len(names) > 1; names = names[1:] {
		v /= base
	}
	return strconv.FormatFloat(math.Round(v*10)/10, 'f', -1, 64) + names[0]
}

// Count writes a number with commas between its thousands.
func Count(n uint64) string {
	s := strconv.FormatUint(n, 10)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Counted writes a Count and a noun whose plural ends in s: 1 record, 2,000 records.
func Counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

// Step writes the length of an interval as it would be typed.
func Step(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return strings.Replace(d.String(), "µ", "u", 1)
}
