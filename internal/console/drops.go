package console

import (
	"context"
	"io"
	"strconv"
	"time"

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/drops"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// exampleTime is how long a row's lead follows the flow of its example, so that later packets show the whole path.
const exampleTime = time.Second

func newDrops(p *params) question {
	q := drops.Request{Path: p.switches("path"), Trace: read(p, "limit", "0", conf.Within(0, maxRows))}
	q.Switches = p.switches("switch")
	if err := q.Check(); err != nil {
		p.fail("path", err)
	}
	return func(ctx context.Context, r *reading) (*reply, error) {
		q.Scope, q.Memory = r.scope, r.memory
		if q.Filter.PassesAll() {
			q.Trace = 0 // as in the command
		}
		result, err := q.Run(ctx, r.source)
		if err != nil {
			return nil, err
		}

		rows := newLeads()
		for i := range result.Rows {
			e := &result.Rows[i].Example
			flow := query.Between(e.Ends[0], e.Ends[1], e.Proto, e.HasPorts)
			rows.add(flow, nil, scan.Span{From: e.Time, To: e.Time + int64(exampleTime)})
		}
		write := func(w io.Writer) error { return output.Drops(w, output.JSON, &result) }
		answer, err := printed(result.Coverage, output.DropsFound(&result), write)
		answer.Extra = rows
		answer.addNotes(output.DropsNotes(&result)...)
		command := []string{"drops"}
		for _, name := range q.Path {
			command = append(command, "--path", listItem(name))
		}
		if !q.Filter.PassesAll() {
			command = append(command, "--limit", strconv.Itoa(q.Trace))
		}
		answer.addCommand(command...)
		return answer, err
	}
}
