package query

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// historyOfFlows writes two segments, each with one record of each flow. A record's ingress port is its flow.
func historyOfFlows(t *testing.T, flows int) (dir string) {
	dir = t.TempDir()
	for segment := range 2 {
		b := store.Batch{Epoch: 1, First: uint64(segment * flows), Records: make([]byte, flows*store.RecordSize)}
		for i := range flows {
			b.Record(i).Set(&store.Fields{Seq: uint32(segment*flows + i), InPort: uint16(i)})
		}
		w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
		testkit.Check(t, err)
		w.Append(&b)
		testkit.Check(t, w.Close())
	}
	return dir
}

func TestASegmentThatGoesBetweenPassesIsCounted(t *testing.T) {
	const flows = 20_000
	for _, gone := range []string{"", "000000000001.rts", "000000000002.rts"} {
		dir := historyOfFlows(t, flows)
		source, err := scan.Open(dir)
		testkit.Check(t, err)
		var counted uint64
		counter := tally[uint64]{
			memory: 1 << 20,
			key:    func(r *store.Record, _ uint16) (FlowKey, bool) { return FlowKey{SrcPort: r.InPort()}, true },
			add:    func(records *uint64, _ *FlowKey, _ *store.Batch, _ *store.Record) { *records++ },
			done: func(records *uint64) error {
				if counted == 0 && gone != "" {
					testkit.Check(t, os.Remove(filepath.Join(dir, gone)))
				}
				counted += *records
				return nil
			},
		}
		coverage, passes, err := counter.run(t.Context(), source, scan.Scope{})
		testkit.Check(t, err)

		lacking := 2*flows - counted
		balances := coverage.Records+coverage.Removed == 2*flows
		if passes < 2 || !balances || lacking > coverage.Removed || coverage.AtMost != (lacking > 0) || coverage.Removed > flows {
			t.Errorf("without %q, %d passes lack %d records, and the coverage is %+v", gone, passes, lacking, coverage)
		}
	}
}
