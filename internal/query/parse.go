package query

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/units"
)

// This file reads the settings of questions as users type them.

// ParseStep reads the length of the intervals of a Series or a Timeline.
func ParseStep(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && (d < time.Microsecond || d > 366*day) {
		return 0, errors.New("it is out of range: use 1us to 366d")
	}
	return d, err
}

// ParseBurstInterval reads the length of a burst.
func ParseBurstInterval(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && (d < time.Microsecond || d > day) {
		return 0, errors.New("it is out of range: use 1us to 24h")
	}
	return d, err
}

// ParseSumMeasure reads one of SumMeasures.
func ParseSumMeasure(text string) (Measure, error) { return measureAmong(SumMeasures, "group", text) }

// ParseFlowMeasure reads one of Measures.
func ParseFlowMeasure(text string) (Measure, error) {
	return measureAmong(slices.Collect(maps.Keys(Measures)), "flow", text)
}

// ParseConnectionMeasure reads one of ConnectionMeasures.
func ParseConnectionMeasure(text string) (Measure, error) {
	return measureAmong(slices.Collect(maps.Keys(ConnectionMeasures)), "connection", text)
}

// ParseRDMAMeasure reads one of RDMAMeasures.
func ParseRDMAMeasure(text string) (Measure, error) {
	if strings.EqualFold(text, string(ByBytes)) { // it is also a part of wasted_bytes
		return ByBytes, nil
	}
	return measureAmong(slices.Collect(maps.Keys(RDMAMeasures)), "queue pair", text)
}

// measureAmong takes the name of a thing's column, or any part of it that no other of its measures has.
func measureAmong(measures []Measure, thing, text string) (Measure, error) {
	word := strings.ReplaceAll(strings.ToLower(text), "-", "_")
	var names, matches []string
	for _, measure := range measures {
		name := string(measure)
		names = append(names, name)
		if strings.Contains(name, word) {
			matches = append(matches, name)
		}
	}
	for _, later := range []Measure{ByDropped, ByDuplicates} {
		if len(matches) > 1 { // a word that named a measure before there was this one still does
			matches = slices.DeleteFunc(matches, func(name string) bool { return name == string(later) })
		}
	}
	if len(matches) == 1 {
		return Measure(matches[0]), nil
	}
	slices.Sort(names)
	return "", fmt.Errorf("%q is no figure of a %s: %s", text, thing, conf.Suggest(word, names))
}
