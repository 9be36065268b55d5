package query

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

func TestSummariesAddUpAsTheirRecordsDo(t *testing.T) {
	var flows, totals int
	sumsOf := func(s summer, source scan.Source, scope scan.Scope) map[string]Sums {
		all := map[string]Sums{}
		_, err := scan.Parts(t.Context(), source, scope, s.prepare, func(p *scan.Part, part *partSums) error {
			flows += len(p.Flows)
			totals += len(p.Totals)
			for row := range part.count {
				key := fmt.Sprint(part.key(row))
				sums := all[key]
				sums.Add(*part.sums(row))
				all[key] = sums
			}
			return nil
		})
		testkit.Check(t, err)
		return all
	}
	fields := GroupFields()
	eachQuestion(t, func(random *rand.Rand, _ []sentPacket, source scan.Source, q sentQuestion) {
		if random.IntN(2) == 0 { // each column in turn, so that one which a summary lacks is never taken from it
			q.group = GroupBy(fields[0])
			fields = slices.Concat(fields[1:], fields[:1])
		}
		step := []time.Duration{0, 0, 700 * time.Millisecond, 2 * time.Second}[random.IntN(4)]
		s := newSummer(q.group, step, adding{peaks: random.IntN(4) == 0, drops: q.namesDrops})
		want := sumsOf(s, source, q.scope)
		q.scope.Coarse = s.coarse()
		got := sumsOf(s, source, q.scope)
		if !maps.Equal(got, want) {
			t.Fatalf("%v by %v:\ngot  %v\nwant %v", q.group, q.scope, got, want)
		}
	})
	if flows < 1000 || totals < 100 {
		t.Errorf("only %d flows and %d totals were added", flows, totals)
	}
}

func TestPeaksByFlowComeFromTheSummaryOfEachSecond(t *testing.T) {
	for seed := range uint64(5) {
		packets := busyTraffic(rand.New(rand.NewPCG(seed, 14)))
		source := storeSent(t, packets, 1500, true)
		var blocks uint64
		source.Watch = func(a scan.Advance) error {
			blocks += a.Blocks
			return nil
		}
		group, _ := ParseGrouping("src,dport")
		result, err := Series{Group: group, Step: time.Second, Peaks: true}.Run(t.Context(), source)
		testkit.Check(t, err)

		want, got := map[string]Sums{}, map[string]Sums{}
		for _, p := range packets {
			place := fmt.Sprint(startOf(&p, time.Second), p.group("src,dport"))
			if !p.lost {
				want[place] = p.addTo(want[place], true, false)
			}
		}
		for _, v := range result.Intervals {
			for _, point := range v.Points {
				got[fmt.Sprint(v.Start, textOf(result.Groups[point.Group].Values))] = point.Sums
			}
		}
		const ledgers = 2
		if !maps.Equal(got, want) || blocks != ledgers {
			t.Errorf("from %d blocks:\ngot  %v\nwant %v", blocks, got, want)
		}
	}
}

func TestTheBlocksOfAnUnfinishedSegmentGiveTheirTotals(t *testing.T) {
	const blockSize = 5000
	packets := busyTraffic(rand.New(rand.NewPCG(1, 15)))
	source := storeSent(t, packets, blockSize, true)
	path := filepath.Join(source.Name(), "000000000001.rts")
	history, err := store.OpenHistory(source.Name())
	testkit.Check(t, err)
	var end int64
	testkit.Check(t, history.Blocks(store.Selection{}, func(b store.Block) error {
		end = b.End().Offset
		return nil
	}))
	testkit.Check(t, os.Truncate(path, end)) // the summary and the index go

	for _, switches := range [][]string{nil, {"leaf"}} {
		q := sentQuestion{scope: scan.Scope{Switches: switches}, passes: func(*sentPacket) bool { return true }}
		want, got := map[string]Sums{}, map[string]Sums{}
		for _, p := range packets {
			place := fmt.Sprint(startOf(&p, time.Second), p.switchName)
			if q.counts(&p) {
				want[place] = p.addTo(want[place], true, false)
			}
		}

		s := newSummer(GroupBy(field.Switch), time.Second, adding{peaks: true})
		q.scope.Coarse = s.coarse()
		names := map[uint64]string{s.textID("leaf"): "leaf", s.textID("spine"): "spine"}
		decoded := 0
		_, err := scan.Parts(t.Context(), source, q.scope, s.prepare, func(p *scan.Part, part *partSums) error {
			for i := range p.Batches {
				decoded += p.Batches[i].Len()
			}
			for row := range part.count {
				place := fmt.Sprint(part.key(row)[1], names[part.key(row)[0]])
				sums := got[place]
				sums.Add(*part.sums(row))
				got[place] = sums
			}
			return nil
		})
		testkit.Check(t, err)
		if decoded > len(packets)%blockSize || !maps.Equal(got, want) {
			t.Errorf("%d records were decoded:\ngot  %v\nwant %v", decoded, got, want)
		}
	}
}
