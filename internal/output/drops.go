package output

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query/drops"
)

func dropColumns() []column[drops.Row] {
	columns := []column[drops.Row]{
		{"from", "from", func(c *cells, r *drops.Row) { c.escapedText(r.From) }},
		{"to", "to", func(c *cells, r *drops.Row) { c.escapedText(r.To) }},
		{"reason", "reason", func(c *cells, r *drops.Row) { wordOrNull(c, r.Reason.String(), r.Inside) }},
		{"packets", "packets", func(c *cells, r *drops.Row) { c.number(r.Packets) }},
		{"uncertain", "uncertain", func(c *cells, r *drops.Row) { c.number(r.Uncertain) }},
		{"first", "first", func(c *cells, r *drops.Row) { c.time(r.First) }},
		{"last", "last", func(c *cells, r *drops.Row) { c.time(r.Last) }},
		{"", "why uncertain", func(c *cells, r *drops.Row) { wordOrNull(c, doubtsText(r), r.Uncertain > 0) }},
	}
	for doubt := range drops.Doubts {
		count := func(c *cells, r *drops.Row) { c.number(r.Doubts[doubt]) }
		columns = append(columns, column[drops.Row]{name: "uncertain_" + doubt.String(), print: count})
	}
	return columns
}

func wordOrNull(c *cells, word string, known bool) {
	if known {
		c.word(word)
	} else {
		c.null()
	}
}

func doubtsText(r *drops.Row) string {
	var parts []string
	for doubt := range drops.Doubts {
		if r.Doubts[doubt] > 0 {
			parts = append(parts, fmt.Sprintf("%v %d", doubt, r.Doubts[doubt]))
		}
	}
	return strings.Join(parts, ", ")
}

// Drops prints where packets died. A table and a JSON object also have the hops of the result's trace.
func Drops(w io.Writer, format Format, result *drops.Result) error {
	p := newPrinter(w, format, "drops", dropColumns())
	for i := range result.Rows {
		if err := p.Print(&result.Rows[i]); err != nil {
			return err
		}
	}
	if format == JSON {
		return finishDropsObject(w, p.rows, result)
	}
	err := p.Close(result.Coverage)
	if err != nil || format != Table || len(result.Trace) == 0 {
		return err
	}
	if len(result.Rows) > 0 {
		_, _ = fmt.Fprintln(w) // the next write fails too
	}
	return Hops(w, Table, result)
}

// finishDropsObject ends the list of rows, and writes the rest of the object.
func finishDropsObject(w io.Writer, list *rows, result *drops.Result) error {
	if list.count == 0 {
		_, _ = list.out.WriteString(list.head)
	}
	if err := list.flush(); err != nil {
		return err
	}
	unfollowed, _ := json.Marshal(append([]drops.Unfollowed{}, result.Unfollowed...)) // it has only text and numbers
	const totals = `],"packets":%d,"followed":%d,"proved":%d,"ledger_alone":%d,"uncertain":%d,"unfollowed":%s,"hops":[` + "\n"
	hops := newPrinter(w, JSON, "hops", hopColumns)
	hops.rows.head = fmt.Sprintf(totals, result.Packets, result.Followed, result.Proved, result.LedgerAlone, result.Uncertain, unfollowed)
	hops.rows.text = []byte(hops.rows.head)
	return printHops(hops, result)
}

// DropsFound words what a result comes to, in a line.
func DropsFound(r *drops.Result) string {
	text := fmt.Sprintf("%s proved and %s uncertain among %s, of which %s passed two or more switches",
		units.Counted(r.Proved, "drop"), units.Count(r.Uncertain), units.Counted(r.Packets, "packet"), units.Count(r.Followed))
	return text + InPasses(r.Passes)
}

// DropsNotes words what else the reader of a result should know, a line each.
func DropsNotes(r *drops.Result) (notes []string) {
	for _, name := range r.Silent {
		const note = "switch %q of the path has no record of these flows at this time: " +
			"they never reached it, or it does not watch them, or its name is misspelt (`collector top --group switch` lists the names)"
		notes = append(notes, fmt.Sprintf(note, name))
	}
	if r.Packets > 0 && r.Followed == 0 && len(r.Silent) == 0 {
		notes = append(notes, "no packet was recorded at two switches. If these should have been, all of them may have died: "+
			"give --path, or leave the filter out so that other flows show the way. "+
			"Otherwise give every collector's store, or a longer --window if the clocks are far apart")
	}
	const mostLinks = 5
	for _, u := range r.Unfollowed[:min(len(r.Unfollowed), mostLinks)] {
		const note = "%s left %s towards %s in flows that the latter has no record of: it does not watch them, they went elsewhere, " +
			"or all died; --path counts them as uncertain"
		notes = append(notes, fmt.Sprintf(note, units.Counted(u.Packets, "packet"), names.Printable(u.From), names.Printable(u.To)))
	}
	if len(r.Unfollowed) > mostLinks {
		notes = append(notes, fmt.Sprintf("--json lists all %d links with such flows", len(r.Unfollowed)))
	}
	if r.LedgerAlone > 0 {
		const note = "the proof of %s rests on the ledger alone, since no controller relayed the next switch's counters then: " +
			"a record that max_rate or an overloaded mirror held back would look the same"
		notes = append(notes, fmt.Sprintf(note, units.Counted(r.LedgerAlone, "drop")))
	}
	return notes
}
