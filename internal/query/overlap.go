package query

import (
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// These bound what an Overlap spends on looking: some milliseconds, and a few megabytes.
const overlapRecords, overlapFlows = 1 << 17, 1 << 14

// Overlap finds out whether an answer has the same traffic from two switches, and so may count a packet twice.
// It compares flows, since a summary has no packets. The zero value has seen nothing.
type Overlap struct {
	// Switches is two switches that have records in the answer. It is empty while there are fewer.
	Switches [2]string
	// Shared means that those two have recorded the same flow.
	Shared bool
	// Unchecked means that some records were not compared, because they were too many or came as totals.
	Unchecked bool

	first    string
	compared int
	switchOf map[FlowKey]string
}

// Add takes the next part of a scan.
func (o *Overlap) Add(p *scan.Part) {
	if o.isSettled() {
		return
	}
	for i := range p.Batches {
		b := &p.Batches[i]
		for j := range b.Len() {
			if !o.add(b.Switch, b.Record(j)) {
				break
			}
		}
	}
	for i := range p.Flows {
		o.add(p.Flows[i].Switch, &p.Flows[i].Key)
	}
	for i := range p.Totals {
		o.add(p.Totals[i].Switch, nil)
	}
}

// isSettled reports whether no part can change what has been found.
func (o *Overlap) isSettled() bool {
	return o.Shared || o.compared == overlapRecords && o.Unchecked && o.Switches[0] != ""
}

// watchOverlap returns take, which then also shows each part to o. Sums that are grouped by switch count no packet twice.
func watchOverlap[T any](o *Overlap, g Grouping, take func(*scan.Part, *T) error) func(*scan.Part, *T) error {
	if g.index(field.Switch) >= 0 {
		return take
	}
	return func(p *scan.Part, prepared *T) error {
		o.Add(p)
		return take(p, prepared)
	}
}

// add takes a record, or nil for one that cannot be compared. It reports whether more of that switch's would be of use.
func (o *Overlap) add(switchName string, r *store.Record) bool {
	if o.Shared {
		return false
	}
	if o.first == "" {
		o.first = switchName
		o.switchOf = map[FlowKey]string{}
	}
	if switchName != o.first && o.Switches[0] == "" {
		o.Switches = [2]string{o.first, switchName}
	}
	if r == nil || o.compared == overlapRecords {
		o.Unchecked = true
		return false
	}

	o.compared++
	key := keyOf(r, 0)
	earlier, known := o.switchOf[key]
	switch {
	case known && earlier != switchName:
		o.Shared = true
		o.Switches = [2]string{earlier, switchName}
	case known:
	case len(o.switchOf) == overlapFlows:
		o.Unchecked = true
	default:
		o.switchOf[key] = switchName
	}
	return true
}
