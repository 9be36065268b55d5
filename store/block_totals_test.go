package store_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ringtap/ringtap/store"
)

// blockTotals returns the totals of each block of a history that has them, as flows without addresses or ports.
func blockTotals(t *testing.T, dir string) (all flowsBySecond, blocks int) {
	h, err := store.OpenHistory(dir)
	check(t, err)
	all = flowsBySecond{}
	check(t, h.Blocks(store.Selection{}, func(b store.Block) error {
		totals, ok := b.SwitchTotals(new(store.BlockBuffer))
		if ok {
			blocks++
		}
		for _, total := range totals {
			maxima := store.Maxima{
				Latency: uint32(total.MaxLatency), HasLatency: !total.NoLatency,
				QueueDepth: total.MaxQueueDepth, HasQueueDepth: !total.NoQueueDepth,
			}
			all.add(total.Switch, new(store.Record), total.Second, sumsInSecond{total.Packets, total.Bytes, maxima})
		}
		return nil
	}))
	return all, blocks
}

func TestALargeBlockAddsUpEachSwitchAndSecond(t *testing.T) {
	dir := t.TempDir()
	batches := repeatedAt(everySort(), steps(1e18, 3*time.Millisecond, 1000)...)
	writeInBlocks(t, dir, batches, 200)
	want := flowsBySecond{}
	for flow, sums := range countBySecond(batches) {
		want.add(flow.switchName, new(store.Record), flow.second, sums)
	}
	got, blocks := blockTotals(t, dir)
	if blocks != 5 || !maps.Equal(got, want) {
		t.Errorf("%d blocks have %v, and not %v", blocks, got, want)
	}
}

func TestASmallSlowOrDamagedBlockHasNoTotals(t *testing.T) {
	small, slow := t.TempDir(), t.TempDir()
	damaged := t.TempDir()
	writeInBlocks(t, small, repeatedAt(everySort(), steps(1e18, time.Millisecond, 50)...), 50)
	writeInBlocks(t, slow, repeatedAt(everySort(), steps(1e18, time.Second, 200)...), 200)
	writeInBlocks(t, damaged, repeatedAt(everySort(), steps(1e18, time.Millisecond, 200)...), 200)

	h, err := store.OpenHistory(damaged)
	check(t, err)
	check(t, h.Blocks(store.Selection{}, func(b store.Block) error {
		path := filepath.Join(damaged, "000000000001.rts")
		content, err := os.ReadFile(path)
		check(t, err)
		withoutData, whole := b.StoredSize()
		const intoTotals = 10
		content[b.End().Offset-int64(whole-withoutData)-intoTotals] ^= 1
		return os.WriteFile(path, content, 0o600)
	}))
	for _, dir := range []string{small, slow, damaged} {
		got, blocks := blockTotals(t, dir)
		if blocks > 0 || len(got) > 0 {
			t.Errorf("%d blocks have %v", blocks, got)
		}
	}
}
