package query

import (
	"cmp"
	"slices"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// Missing bounds the records that are absent from a span of time, whatever filter they would have passed.
// A lost record leaves no time of its own: it lies somewhere between the records before and after it.
type Missing struct {
	// AtLeast counts the gaps that lie wholly in the span, and AtMost those that reach into it too.
	AtLeast, AtMost uint64
	// Unbounded means that more than AtMost may be absent, and nobody has counted them.
	Unbounded bool
}

// missingIn returns what a gap takes from an answer.
func missingIn(gap *scan.Gap) (count uint64, span scan.Span) {
	return gap.Missed() + gap.Removed, scan.Through(gap.From, gap.To)
}

// doubts tells when loss is uncounted. Its spans are in order, and do not overlap.
type doubts []scan.Span

// doubtsOf takes the doubts about one switch, or about all if the name is empty.
func doubtsOf(c *scan.Coverage, switchName string) doubts {
	all := c.Doubts
	unplaced := len(all) == 0 && (c.MayLackMore() || c.Open > 0)
	if unplaced {
		return doubts{new(scan.Scope).Span()}
	}
	var spans []scan.Span
	for _, d := range all {
		if switchName == "" || d.Switch == "" || d.Switch == switchName {
			spans = append(spans, d.Span)
		}
	}
	return joinSpans(spans)
}

// joinSpans puts spans in order, and joins those that overlap or touch.
func joinSpans(spans []scan.Span) (joined []scan.Span) {
	spans = slices.DeleteFunc(spans, scan.Span.Empty)
	slices.SortFunc(spans, func(a, b scan.Span) int { return cmp.Compare(a.From, b.From) })
	for _, span := range spans {
		last := len(joined) - 1
		if last >= 0 && span.From <= joined[last].To {
			joined[last] = joined[last].With(span)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

func (d doubts) overlap(span scan.Span) bool {
	next, _ := slices.BinarySearchFunc(d, span.From, func(s scan.Span, from int64) int { return cmp.Compare(s.To-1, from) })
	return next < len(d) && d[next].Overlaps(span)
}
