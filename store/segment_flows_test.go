package store_test

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/store"
)

type switchFlow struct {
	switchName string
	ends       [2]netip.AddrPort
}

// flowWriter writes a block at a time, and counts each flow's packets and bytes.
type flowWriter struct {
	*store.HistoryWriter
	dir  string
	next map[string]uint64
	want map[switchFlow][2]uint64
}

func newFlowWriter(t *testing.T) *flowWriter {
	dir := t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	return &flowWriter{HistoryWriter: w, dir: dir, next: map[string]uint64{}, want: map[switchFlow][2]uint64{}}
}

// block gives each switch the same records. The switches' names differ in length.
func (w *flowWriter) block(records []byte, switches ...string) {
	for _, name := range switches {
		b := store.Batch{Switch: name, Epoch: uint32(len(name)), First: w.next[name], Records: records}
		w.next[name] += uint64(b.Len())
		w.Append(&b)
		for i := range b.Len() {
			f := switchFlow{name, endsOf(b.Record(i))}
			w.want[f] = [2]uint64{w.want[f][0] + 1, w.want[f][1] + uint64(b.Record(i).FrameLen())}
		}
	}
	w.Flush()
}

func (w *flowWriter) segmentFlows(t *testing.T) *store.SegmentFlows {
	check(t, w.Close())
	h, err := store.OpenHistory(w.dir)
	check(t, err)
	flows, err := onlySegment(t, h).Flows()
	check(t, err)
	return flows
}

// distinctFlows returns records that are each a flow.
func distinctFlows(seed uint64, count int) []byte {
	records := make([]byte, count*store.RecordSize)
	traffic.NewGenerator(traffic.Flood, 1e6, seed).Records(records, 0, 1)
	return records
}

func sumsOf(t *testing.T, flows *store.SegmentFlows) map[switchFlow][2]uint64 {
	sums := map[switchFlow][2]uint64{}
	check(t, flows.Each(func(sum *store.Flow) bool {
		f := switchFlow{sum.Switch, endsOf(&sum.Key)}
		sums[f] = [2]uint64{sums[f][0] + sum.Packets, sums[f][1] + sum.Bytes}
		return true
	}))
	return sums
}

func TestTheFlowsOfAStoredSegmentAreThoseOfItsRecords(t *testing.T) {
	h, err := store.OpenHistory("testdata/v2/repeated-flows")
	check(t, err)
	want := map[switchFlow][2]uint64{}
	eachRecord(readAll(t, h), func(b *store.Batch, r *store.Record) {
		f := switchFlow{b.Switch, endsOf(r)}
		want[f] = [2]uint64{want[f][0] + 1, want[f][1] + uint64(r.FrameLen())}
	})
	flows, err := onlySegment(t, h).Flows()
	check(t, err)
	if flows == nil || len(want) != 40 || !maps.Equal(sumsOf(t, flows), want) {
		t.Errorf("the segment's flows are not the %d of its records", len(want))
	}
}

func TestASegmentAddsUpItsFlowsOverSeveralPages(t *testing.T) {
	w := newFlowWriter(t)
	w.block(slices.Repeat(distinctFlows(0, 1), 70_000), "a") // more packets than a block can count
	for seed := range uint64(12) {
		records := distinctFlows(seed, 3000)
		for range 3 {
			w.block(records, "a", "bb")
			w.block(records, "bb")
		}
	}

	got := sumsOf(t, w.segmentFlows(t))
	if !maps.Equal(got, w.want) {
		t.Errorf("the segment has %d flows, which differ from the %d counted", len(got), len(w.want))
	}
}

func TestASegmentKeepsNoFlowsUnlessTheyRepeat(t *testing.T) {
	once := newFlowWriter(t)
	for seed := range uint64(10) {
		once.block(distinctFlows(seed, 100), "a")
	}
	if once.segmentFlows(t) != nil {
		t.Error("flows that are each in one block take room twice")
	}

	flooded := newFlowWriter(t)
	for range 10 {
		flooded.block(distinctFlows(1, 100), "a")
	}
	flooded.block(distinctFlows(2, 20_000), "a")
	flooded.block(distinctFlows(1, 100), "a")
	if flooded.segmentFlows(t) != nil {
		t.Error("the segment claims flows, and cannot have those of its flood")
	}
}
