package query

import (
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// A command that is shown to a user has a measure's whole name, so that must never be taken for a part of another's.
func TestEachMeasureIsReadByItsOwnName(t *testing.T) {
	want := func(measure Measure, parse func(string) (Measure, error)) {
		got, err := parse(string(measure))
		if got != measure {
			t.Errorf("%s reads as %q: %v", measure, got, err)
		}
	}
	for _, measure := range SumMeasures {
		want(measure, ParseSumMeasure)
	}
	for measure := range Measures {
		want(measure, ParseFlowMeasure)
	}
	for measure := range ConnectionMeasures {
		want(measure, ParseConnectionMeasure)
	}
	for measure := range RDMAMeasures {
		want(measure, ParseRDMAMeasure)
	}
	_, err := ParseSumMeasure("t")
	testkit.Says(t, err, "no figure of a group")
}
