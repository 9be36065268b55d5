package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/ringtap/ringtap/internal/platform/units"
)

// ShownRanges is how many missing ranges a table lists for each stream.
const ShownRanges = 8

// Table aligns rows of cells.
func Table(rows [][]string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = w.Flush()
	return text.String()
}

// Count writes a number that may be unknown.
func Count(n *uint64) string {
	if n == nil {
		return "-"
	}
	return units.Count(*n)
}

// Share writes part as a percentage of whole, never rounded to nothing or to all.
func Share(part, whole uint64) string {
	switch percent := 100 * float64(part) / float64(max(whole, 1)); {
	case part == 0 || part == whole:
		return fmt.Sprintf("%.0f%%", percent)
	case percent < 0.0001:
		return "<0.0001%"
	case percent > 99.9:
		return ">99.9%"
	default:
		return fmt.Sprintf("%.3g%%", percent)
	}
}

// String returns the books as tables, with a note for all that is out of the ordinary.
func (b Books) String() string {
	if len(b.Streams)+len(b.Switches) == 0 {
		return "No streams yet. `controller apply` opens one for each switch.\n"
	}
	streams := [][]string{{"SWITCH", "STREAM", "STATE", "SENT", "COLLECTED", "LOST", "OVERRUN", "PENDING", "LOSS", "PATH"}}
	var notes strings.Builder
	for _, s := range b.Streams {
		streams = append(streams, []string{
			s.Switch, s.Epoch, s.State, Count(&s.Sent), Count(&s.Collected), Count(&s.Lost), Count(&s.Overrun), Count(&s.Pending),
			Share(s.Lost+s.Overrun, s.Sent), fmt.Sprintf("%s %s, %s %s", s.RoCE, s.Transport, units.Size(int64(s.RingBytes)), s.Buffer),
		})
		for _, note := range s.notes() {
			fmt.Fprintf(&notes, "  %s: %s\n", s.Epoch, note)
		}
	}
	switches := [][]string{{"SWITCH", "MATCHED", "CLONED", "SWITCH DROPPED", "READ"}}
	for _, s := range b.Switches {
		age := "never"
		if s.Relayed != nil {
			if age = time.Since(*s.Relayed).Truncate(time.Second).String() + " ago"; time.Since(*s.Relayed) < time.Second {
				age = "now"
			}
		}
		switches = append(switches, []string{s.Name, Count(s.Matched), Count(s.Cloned), Count(s.SwitchDropped), age})
	}
	return Table(streams) + notes.String() + "\n" + Table(switches)
}

func (s *Stream) notes() (notes []string) {
	var ranges, causes []string
	for _, r := range s.Missing[:min(len(s.Missing), ShownRanges)] {
		if ranges = append(ranges, fmt.Sprint(r[0])); r[1] != r[0] {
			ranges[len(ranges)-1] += fmt.Sprint("-", r[1])
		}
	}
	if len(ranges) > 0 && (len(s.Missing) > ShownRanges || s.MissingTruncated) {
		ranges = append(ranges, "and more (--json lists them)")
	}
	if len(ranges) > 0 {
		notes = append(notes, "missing "+strings.Join(ranges, ", "))
	}
	for i, n := range []*uint64{s.BadICRC, s.Duplicate, s.Reordered, s.Refused} {
		if n != nil && *n > 0 {
			causes = append(causes, Count(n)+" "+[]string{"with a bad ICRC", "duplicate", "reordered", "refused"}[i])
		}
	}
	if len(causes) > 0 {
		notes = append(notes, "frames: "+strings.Join(causes, ", "))
	}
	if s.Probe != nil {
		notes = append(notes, "probe at "+*s.Probe)
	}
	if s.Overrun > 0 {
		notes = append(notes, "the switch lapped the reader; a larger --ring rides out longer stalls")
	}
	if s.Unstored > 0 {
		notes = append(notes, Count(&s.Unstored)+" collected records are not in the history")
	}
	if !s.Exact && s.Error != nil {
		return append(notes, "not exact: "+*s.Error)
	}
	if !s.Exact {
		notes = append(notes, "not exact: it closed without the switch's final count")
	}
	if s.Error != nil {
		notes = append(notes, *s.Error)
	}
	return notes
}

// String returns the books, and a line on the engine.
func (s Status) String() string {
	text := fmt.Sprintf("%v\nEngine %s on %s, CRC kernel %s", s.Books, s.Device.Engine, s.Device.Name, s.ICRCKernel)
	for _, name := range slices.Sorted(maps.Keys(s.Device.Counters)) {
		if n := s.Device.Counters[name]; n > 0 {
			text += fmt.Sprintf(", %s %s", name, units.Count(n))
		}
	}
	if s.Device.Reason != nil {
		text += "\nWhy this engine: " + *s.Device.Reason
	}
	for _, c := range s.Connections {
		if text += fmt.Sprintf("\nClient %s: %s", c.Peer, c.Protocol); c.Fallback != nil {
			text += ", not SMC-R: " + *c.Fallback
		}
	}
	if s.HistoryError != nil {
		text += "\nThe history cannot be written: " + *s.HistoryError
	}
	return text + "\n"
}
