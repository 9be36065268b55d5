package output

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
)

const (
	chartWidth  = 60
	chartGroups = 8
)

// seriesChart draws a line for each of the highest groups, all to one scale, and one that marks where records may be missing.
// Where a character stands for several intervals it shows the highest, so that a short peak stays in sight.
func seriesChart(result *query.SeriesResult) string {
	if len(result.Groups) == 0 || len(result.Intervals) < 2 {
		return ""
	}
	perCharacter := (len(result.Intervals) + chartWidth - 1) / chartWidth
	width := (len(result.Intervals) + perCharacter - 1) / perCharacter
	lines := make([][]float64, min(len(result.Groups), chartGroups))
	for i := range lines {
		lines[i] = make([]float64, width)
	}
	marks := slices.Repeat([]byte{' '}, width)
	var highest float64
	for i := range result.Intervals {
		v := &result.Intervals[i]
		x := i / perCharacter
		for _, point := range v.Points {
			if point.Group < len(lines) {
				height := heightOf(&point.Sums, result.By, v.Length)
				lines[point.Group][x] = max(lines[point.Group][x], height)
				highest = max(highest, height)
			}
		}
		if v.Missing.AtMost > 0 {
			marks[x] = '!'
		} else if v.Missing.Unbounded && marks[x] == ' ' {
			marks[x] = '?'
		}
	}

	var chart strings.Builder
	chart.WriteString("\n")
	table := tabwriter.NewWriter(&chart, 0, 0, 2, ' ', 0)
	for i, line := range lines {
		name := "all"
		if len(result.Group) > 0 {
			name = groupText(result.Group, result.Groups[i].Values)
		}
		_, _ = fmt.Fprintf(table, "%s\t|%s| peak %s\n", name, sparkline(line, highest), heightText(slices.Max(line), result.By))
	}
	if strings.TrimSpace(string(marks)) != "" {
		_, _ = fmt.Fprintf(table, "missing\t|%s|\n", marks)
	}
	_ = table.Flush() // into memory
	return chart.String()
}

// heightOf returns a peak as it is, and a sum as a rate.
func heightOf(sums *query.Sums, by query.Measure, length time.Duration) float64 {
	height := float64(sums.Of(by))
	if by == query.ByBytes || by == query.ByPackets {
		return height / length.Seconds()
	}
	return height
}

func heightText(height float64, by query.Measure) string {
	switch by {
	case query.ByBytes:
		return units.BitRate(8 * height)
	case query.ByPackets:
		return units.Rate(height)
	case query.ByLatency:
		return time.Duration(height).String()
	}
	return units.Count(uint64(height))
}

// sparkline draws a character for each height. Only 0 is blank.
func sparkline(heights []float64, highest float64) string {
	levels := []rune(" ▁▂▃▄▅▆▇█")
	line := make([]rune, len(heights))
	for i, height := range heights {
		line[i] = levels[0]
		if height > 0 {
			line[i] = levels[int(math.Ceil(height/highest*float64(len(levels)-1)))]
		}
	}
	return string(line)
}
