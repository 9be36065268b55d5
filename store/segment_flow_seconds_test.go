package store_test

import (
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/store"
)

type flowInSecond struct {
	switchFlow
	outPort uint16
	second  int64
}

type sumsInSecond struct {
	packets, bytes uint64
	store.Maxima
}

type flowsBySecond map[flowInSecond]sumsInSecond

func (all flowsBySecond) add(switchName string, key *store.Record, second int64, more sumsInSecond) {
	port, _ := key.OutPort()
	flow := flowInSecond{switchFlow{switchName, endsOf(key)}, port, second}
	sums := all[flow]
	sums.packets += more.packets
	sums.bytes += more.bytes
	sums.Latency = max(sums.Latency, more.Latency)
	sums.QueueDepth = max(sums.QueueDepth, more.QueueDepth)
	sums.HasLatency = sums.HasLatency || more.HasLatency
	sums.HasQueueDepth = sums.HasQueueDepth || more.HasQueueDepth
	all[flow] = sums
}

func countBySecond(batches []store.Batch) flowsBySecond {
	all := flowsBySecond{}
	eachRecord(batches, func(b *store.Batch, r *store.Record) {
		maxima := store.Maxima{
			Latency: uint32(r.Latency()), HasLatency: r.HasLatency(), QueueDepth: r.QueueDepth(), HasQueueDepth: r.HasQueueDepth(),
		}
		all.add(b.Switch, r, time.Unix(0, b.Clock.UnixNano(r)).Unix(), sumsInSecond{1, uint64(r.FrameLen()), maxima})
	})
	return all
}

// readBySecond returns what the only segment of a history says of its flows, and in how many pages.
func readBySecond(t *testing.T, dir string) (all flowsBySecond, pages int) {
	h, err := store.OpenHistory(dir)
	check(t, err)
	seconds, err := onlySegment(t, h).FlowSeconds()
	check(t, err)
	all = flowsBySecond{}
	for _, second := range seconds {
		check(t, second.Each(func(f *store.Flow) bool {
			all.add(f.Switch, &f.Key, second.Second, sumsInSecond{f.Packets, f.Bytes, f.Maxima})
			return true
		}))
	}
	return all, len(seconds)
}

// repeatedAt returns a batch of the same records for each of some times. Two switches take turns.
func repeatedAt(records []byte, times ...time.Duration) (batches []store.Batch) {
	for i, at := range times {
		b := store.Batch{Switch: []string{"a", "bb"}[i%2], Epoch: uint32(1 + i%2), Records: records, Clock: store.Clock{Wall: int64(at)}}
		b.First = uint64(i / 2 * b.Len())
		batches = append(batches, b)
	}
	return batches
}

func writeInBlocks(t *testing.T, dir string, batches []store.Batch, perBlock int) {
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	for block := range slices.Chunk(batches, perBlock) {
		for i := range block {
			w.Append(&block[i])
		}
		w.Flush()
	}
	check(t, w.Close())
}

func steps(from, step time.Duration, count int) (times []time.Duration) {
	for i := range count {
		times = append(times, from+time.Duration(i)*step)
	}
	return times
}

// everySort returns records of a switch, dropped and not, and of software sources, each of which lacks something else.
func everySort() []byte {
	records := slices.Concat(distinctFlows(1, 5), softwareBatch().Records)
	(*store.Record)(records).SetDropped(store.DropACL)
	return records
}

func TestTheFlowsOfAStoredSecondAreThoseOfItsRecords(t *testing.T) {
	batches := repeatedAt(everySort(), steps(1e18, 3*time.Millisecond, 500)...)
	dir := flag.Lookup("fixtures").Value.String()
	if dir != "" {
		writeInBlocks(t, filepath.Join(dir, "flow-seconds"), batches, 7)
	}
	got, pages := readBySecond(t, "testdata/v2/flow-seconds")
	if pages != 2 || !maps.Equal(got, countBySecond(batches)) {
		t.Errorf("%d pages have %v", pages, got)
	}
}

func TestASegmentAddsUpEachFlowAndSecond(t *testing.T) {
	const ms = time.Millisecond
	var manyFlows []store.Batch
	for seed := range uint64(5) {
		manyFlows = append(manyFlows, repeatedAt(distinctFlows(seed, 3500), steps(0, ms, 100)...)...)
	}
	for i := range manyFlows {
		manyFlows[i].First = uint64(i / 2 * 3500)
	}
	for name, c := range map[string]struct {
		batches []store.Batch
		pages   int
	}{
		"in order":                {repeatedAt(everySort(), steps(1e18, ms, 5000)...), 5},
		"either side of 1970":     {repeatedAt(everySort(), steps(-time.Second, ms, 2000)...), 2},
		"a batch over two":        {repeatedAt(everySort(), steps(time.Second-2*time.Microsecond, 1, 2000)...), 2},
		"back to a packed second": {repeatedAt(everySort(), slices.Concat(steps(0, ms, 5000), steps(0, ms, 1000))...), 6},
		"more than a page holds":  {manyFlows, 2},
	} {
		dir := t.TempDir()
		writeInBlocks(t, dir, c.batches, 14)
		got, pages := readBySecond(t, dir)
		if pages < c.pages || pages > c.pages+1 || !maps.Equal(got, countBySecond(c.batches)) {
			t.Errorf("%s: %d pages have %d flows, which differ from those counted", name, pages, len(got))
		}
	}
}

func TestASegmentKeepsNoSecondsUnlessItHasThemAllInLittleRoom(t *testing.T) {
	busy := steps(0, time.Millisecond, 4000)
	flooded := repeatedAt(everySort(), busy...)
	flooded[len(flooded)-1].Records = distinctFlows(2, 20_000)
	for name, batches := range map[string][]store.Batch{
		"slow flows":              repeatedAt(everySort(), steps(0, 200*time.Millisecond, 100)...),
		"a block of many seconds": repeatedAt(everySort(), slices.Concat(busy, steps(0, time.Second, 10), busy)...),
		"a flood":                 flooded,
	} {
		dir := t.TempDir()
		writeInBlocks(t, dir, batches, 10)
		_, pages := readBySecond(t, dir)
		if pages > 0 {
			t.Errorf("%s: the segment has %d pages", name, pages)
		}
	}
}
