package output

import (
	"fmt"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// Coverage words an answer's coverage in a line.
func Coverage(c *scan.Coverage) string {
	notes := []string{"telemetry loss: " + loss(c)}
	if c.Skipped > 0 {
		notes = append(notes, fmt.Sprintf("the history left out %s by choice", units.Count(c.Skipped)))
	}
	if c.Damaged > 0 {
		notes = append(notes, fmt.Sprintf("damaged parts of the store that could not be read: %d", c.Damaged))
	}
	if c.Inexact > 0 {
		notes = append(notes, fmt.Sprintf("streams whose last records may be missing uncounted: %d", c.Inexact))
	}
	return strings.Join(notes, "; ")
}

func loss(c *scan.Coverage) string {
	if c.Missing() == 0 && c.Damaged > 0 {
		return "none on record"
	}
	if c.Missing() == 0 {
		return "none"
	}
	count := units.Count
	text := fmt.Sprintf("%s of %s records are missing (%s lost, %s overrun, %s unstored)",
		count(c.Missing()), count(c.Records+c.Skipped+c.Missing()), count(c.Lost), count(c.Overrun), count(c.Unstored))
	if c.AtMost {
		return "up to " + text
	}
	return text
}

// Extent words what the store at a path holds.
func Extent(path string, e scan.Extent) string {
	if e.Records == 0 {
		return path + " holds no records yet"
	}
	first := e.First.UTC().Format(time.RFC3339Nano)
	last := e.Last.UTC().Format(time.RFC3339Nano)
	text := fmt.Sprintf("%s covers %s to %s, with %s records", path, first, last, units.Count(e.Records))
	if e.Switches != nil {
		text += "; its latest are from " + strings.Trim(fmt.Sprintf("%q", e.Switches), "[]")
	}
	return text
}
