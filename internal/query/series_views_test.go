package query

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
)

func TestTheViewsOfASeriesEqualTheirOwnQuestions(t *testing.T) {
	eachQuestion(t, func(random *rand.Rand, _ []sentPacket, source scan.Source, q sentQuestion) {
		const listed, charted = 6, 2
		by := SumMeasures[random.IntN(len(SumMeasures))]
		series := func(group Grouping, top int) SeriesResult {
			result, err := Series{Scope: q.scope, Step: time.Second, Group: group, By: by, Top: top}.Run(t.Context(), source)
			testkit.Check(t, err)
			return result
		}
		same := func(what string, got, want any) {
			t.Helper()
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%s by %s of %q in %+v:\ngot  %v\nwant %v", what, by, q.grouping, q.scope, got, want)
			}
		}
		whole := series(q.group, listed)

		top, err := Top{Scope: q.scope, Group: q.group, By: by, Count: listed}.Run(t.Context(), source)
		testkit.Check(t, err)
		view := whole.Top(listed)
		same("Top", []any{view.Groups, view.Total, view.GroupCount, view.Peaks}, []any{top.Groups, top.Total, top.GroupCount, top.Peaks})

		if q.grouping != "drop_reason" { // which counts dropped packets too
			ungrouped := series(nil, 0)
			same("Ungrouped", pointsOf(whole.Ungrouped()), pointsOf(ungrouped))
		}

		fewer := series(q.group, charted)
		whole.Keep(charted)
		same("Keep", []any{whole.Groups, whole.Intervals}, []any{fewer.Groups, fewer.Intervals})
	})
}

// pointsOf returns the point of each interval of a series with one group. An interval without one has a point of no records.
func pointsOf(result SeriesResult) (points []Point) {
	for _, v := range result.Intervals {
		if len(v.Points) == 0 {
			points = append(points, Point{Missing: v.Missing})
		}
		points = append(points, v.Points...)
	}
	return points
}
