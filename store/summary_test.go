package store_test

import (
	"bytes"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/store"
)

func endsOf(r *store.Record) [2]netip.AddrPort {
	sport, dport, _ := r.Ports()
	return [2]netip.AddrPort{netip.AddrPortFrom(r.Src(), sport), netip.AddrPortFrom(r.Dst(), dport)}
}

func TestTheBlocksCountEachFlow(t *testing.T) {
	batches := mixedBatches(1, 300)
	want := map[switchFlow][2]uint64{}
	eachRecord(batches, func(b *store.Batch, r *store.Record) {
		f := switchFlow{b.Switch, endsOf(r)}
		want[f] = [2]uint64{want[f][0] + 1, want[f][1] + uint64(r.FrameLen())}
	})

	got := map[switchFlow][2]uint64{}
	var buffer store.BlockBuffer
	eachBlock(t, written(t, store.HistoryOptions{}, batches), func(b store.Block) {
		_, err := b.Flows(&buffer, func(sum *store.Flow) bool {
			f := switchFlow{sum.Switch, endsOf(&sum.Key)}
			got[f] = [2]uint64{got[f][0] + sum.Packets, got[f][1] + sum.Bytes}
			return true
		})
		check(t, err)
	})
	if !maps.Equal(got, want) {
		t.Errorf("the blocks have %d flows, which differ from the %d counted", len(got), len(want))
	}
}

func TestEachRecordHasTheNumberOfItsFlow(t *testing.T) {
	var buffer store.BlockBuffer
	eachBlock(t, written(t, store.HistoryOptions{}, mixedBatches(5, 300)), func(b store.Block) {
		var flows []store.Flow
		_, err := b.Flows(&buffer, func(f *store.Flow) bool {
			flows = append(flows, *f)
			return true
		})
		check(t, err)
		batches, err := b.Read(&buffer)
		check(t, err)
		for _, whole := range batches {
			part := whole.Slice(whole.Len()/3, whole.Len())
			numbers := buffer.FlowNumbers(&part)
			for i := range part.Len() {
				flow := &flows[numbers[i]-1]
				if flow.Switch != part.Switch || endsOf(&flow.Key) != endsOf(part.Record(i)) {
					t.Fatalf("a record of %v has the number of %v", endsOf(part.Record(i)), endsOf(&flow.Key))
				}
			}
			part.Records = bytes.Clone(part.Records)
			if buffer.FlowNumbers(&part) != nil {
				t.Fatal("a copy of some records has numbers")
			}
		}
	})
}

func TestSomeFlowsCanBeReadAlone(t *testing.T) {
	flows := []uint32{1, 2, 3, 5, 8, 13, 21, 34}
	eachBlock(t, written(t, store.HistoryOptions{}, mixedBatches(6, 300)), func(b store.Block) {
		var buffer store.BlockBuffer
		batches, err := b.Read(&buffer)
		check(t, err)
		var want []store.Batch
		for _, batch := range batches {
			batch.Gap = store.Gap{}
			for i, flow := range buffer.FlowNumbers(&batch) {
				if slices.Contains(flows, flow) {
					want = append(want, batch.Slice(i, i+1))
				}
			}
		}
		got, err := b.ReadFlows(new(store.BlockBuffer), flows)
		check(t, err)
		wantSameFacts(t, got, want)
	})
}

func TestASegmentAddsUpEachPortAndSecond(t *testing.T) {
	batches := mixedBatches(2, 300)
	segment := onlySegment(t, written(t, store.HistoryOptions{}, batches))
	for _, byPort := range []bool{true, false} {
		want := map[store.PortTotal]store.PortTotal{}
		eachRecord(batches, func(b *store.Batch, r *store.Record) {
			key := store.PortTotal{Switch: b.Switch, Kind: 1 << 4, Second: time.Unix(0, b.Clock.UnixNano(r)).Unix()}
			if byPort {
				key.Port, _ = r.OutPort()
			}
			total := key
			total.Packets = want[key].Packets + 1
			total.Bytes = want[key].Bytes + uint64(r.FrameLen())
			total.MaxLatency = max(want[key].MaxLatency, r.Latency())
			total.MaxQueueDepth = max(want[key].MaxQueueDepth, r.QueueDepth())
			want[key] = total
		})

		read := segment.SwitchTotals
		if byPort {
			read = segment.Totals
		}
		totals, _, err := read()
		check(t, err)
		if len(totals) != len(want) {
			t.Fatalf("the segment has %d totals, want %d", len(totals), len(want))
		}
		for _, got := range totals {
			key := store.PortTotal{Switch: got.Switch, Port: got.Port, Kind: got.Kind, Second: got.Second}
			if got != want[key] {
				t.Fatalf("a total is %+v, want %+v", got, want[key])
			}
		}
	}
}

// A few records make a filter in one way, and many in another.
func TestAFilterRulesOutMostAbsentAddressesAndNoOther(t *testing.T) {
	for _, count := range []int{1, 600} {
		batches := mixedBatches(3, count)
		filter, err := onlySegment(t, written(t, store.HistoryOptions{}, batches)).Filter()
		check(t, err)
		eachRecord(batches, func(_ *store.Batch, r *store.Record) {
			for _, end := range endsOf(r) {
				if !filter.MayHaveAddress(end.Addr()) || !filter.MayHaveEndpoint(end) {
					t.Fatalf("the filter rules out %v", end)
				}
			}
		})

		const tries = 2000
		maybes := 0
		absent := netip.MustParseAddr("10.0.0.0")
		for i := range uint16(tries) {
			absent = absent.Next()
			if filter.MayHaveAddress(absent) || filter.MayHaveEndpoint(netip.AddrPortFrom(batches[0].Record(0).Src(), 10_000+i)) {
				maybes++
			}
		}
		if maybes > tries/50 {
			t.Errorf("after %d batches, the filter lets %d of %d pass", count, maybes, tries)
		}
	}
}

func TestALargeBlockHasAFilterOfItsOwn(t *testing.T) {
	batch := newSender("a", 1, 1e6).next(store.Gap{}, 100_000)
	var buffer store.BlockBuffer
	var tries, maybes int
	eachBlock(t, written(t, store.HistoryOptions{}, []store.Batch{batch}), func(b store.Block) {
		filter := b.Filter(&buffer)
		batches, err := b.Read(&buffer)
		check(t, err)
		absent := netip.MustParseAddr("10.0.0.0")
		eachRecord(batches, func(_ *store.Batch, r *store.Record) {
			for _, end := range endsOf(r) {
				if !filter.MayHaveAddress(end.Addr()) || !filter.MayHaveEndpoint(end) {
					t.Fatalf("the filter rules out %v", end)
				}
			}
			absent = absent.Next()
			tries++
			if filter.MayHaveAddress(absent) {
				maybes++
			}
		})
	})
	if maybes > tries/10 {
		t.Errorf("the filters let %d of %d pass", maybes, tries)
	}
}

func TestAFilterThatAFloodHasFilledRulesOutNothing(t *testing.T) {
	b := store.Batch{Switch: "a", Epoch: 1, Records: make([]byte, 50_000*store.RecordSize)}
	traffic.NewGenerator(traffic.Flood, 1e6, 1).Records(b.Records, 0, b.Epoch)
	segment := onlySegment(t, written(t, store.HistoryOptions{MaxSize: store.MinHistorySize}, []store.Batch{b}))
	filter, err := segment.Filter()
	check(t, err)
	for i := range b.Len() {
		if !filter.MayHaveAddress(b.Record(i).Src()) {
			t.Fatalf("the filter rules out record %d", i)
		}
	}
}

// stretchesOf works out the stretches of some batches from their definition.
func stretchesOf(batches []store.Batch) (stretches []store.Stretch) {
	latest := map[uint32]int{}
	for _, b := range batches {
		_, known := latest[b.Epoch]
		if !known || b.Gap.Missed() > 0 {
			latest[b.Epoch] = len(stretches)
			s := store.Stretch{Run: b.Run()}
			s.GapFrom, s.From = b.GapSpan()
			s.To = s.From
			stretches = append(stretches, s)
		}
		s := &stretches[latest[b.Epoch]]
		s.Gap.Add(b.Gap)
		s.Records += uint64(b.Len())
		s.End = b.First + uint64(b.Len())
		if b.Len() > 0 {
			s.To = b.Clock.UnixNano(b.Record(b.Len() - 1))
		}
	}
	return stretches
}

func TestOutlinesAccountForEveryNumber(t *testing.T) {
	batches := mixedBatches(4, 300)
	h := written(t, store.HistoryOptions{}, batches)
	var end store.Position
	eachBlock(t, h, func(b store.Block) {
		end = b.End()
		read, err := b.Read(new(store.BlockBuffer))
		check(t, err)
		got, _, err := b.Outline(new(store.BlockBuffer))
		if err != nil || !reflect.DeepEqual(got, stretchesOf(read)) {
			t.Fatalf("a block's outline is\n%+v, %v; want\n%+v", got, err, stretchesOf(read))
		}
	})

	got, err := onlySegment(t, h).Outline()
	want := &store.Outline{Stretches: stretchesOf(batches), End: end}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the segment's outline is\n%+v, %v; want\n%+v", got, err, want)
	}
}

func TestABlockWithManyGapsHasAnOutlineAndTheirSegmentNone(t *testing.T) {
	const count = 9000
	s := newSender("a", 1, 1e6)
	var batches []store.Batch
	for range count {
		batches = append(batches, s.next(store.Gap{Lost: 1}, 1))
	}
	h := written(t, store.HistoryOptions{}, batches)
	stretches := 0
	eachBlock(t, h, func(b store.Block) {
		outline, _, err := b.Outline(new(store.BlockBuffer))
		check(t, err)
		stretches += len(outline)
	})
	outline, err := onlySegment(t, h).Outline()
	if stretches != count || outline != nil || err != nil {
		t.Errorf("the blocks have %d stretches, and the segment has an outline: %v, %v", stretches, outline != nil, err)
	}
}

func TestNoOutlineHidesARecordOfAnUnknownVersion(t *testing.T) {
	b := newSender("a", 1, 1e6).next(store.Gap{}, 10)
	b.Record(5)[4] |= 0xf0
	h := written(t, store.HistoryOptions{}, []store.Batch{b})
	eachBlock(t, h, func(b store.Block) {
		_, ok, err := b.Outline(new(store.BlockBuffer))
		if ok || err != nil {
			t.Errorf("the block has an outline: %v", err)
		}
	})
	outline, err := onlySegment(t, h).Outline()
	if outline != nil || err != nil {
		t.Errorf("the segment has the outline %+v: %v", outline, err)
	}
}

// claims returns which parts of its summary a segment gives.
func claims(s *store.Segment) (parts [3]any, damaged bool) {
	filter, filterErr := s.Filter()
	totals, _, totalsErr := s.Totals()
	outline, outlineErr := s.Outline()
	return [3]any{filter, totals, outline}, filterErr != nil || totalsErr != nil || outlineErr != nil
}

var noClaims = [3]any{store.AddressFilter{}, []store.PortTotal(nil), (*store.Outline)(nil)}

func TestSegmentsWithoutTablesOfFlowsClaimNothing(t *testing.T) {
	for _, dir := range []string{"testdata/v1/history", "testdata/v1/history-raw", "testdata/v2/history-raw"} {
		h, err := store.OpenHistory(dir)
		check(t, err)
		got, damaged := claims(onlySegment(t, h))
		if damaged || !reflect.DeepEqual(got, noClaims) {
			t.Errorf("%s claims %+v", dir, got)
		}
		eachBlock(t, h, func(b store.Block) {
			ok, err := b.Flows(new(store.BlockBuffer), func(*store.Flow) bool { return true })
			if b.Len() > 0 && (ok || err != nil) {
				t.Errorf("%s has a table of flows: %v", dir, err)
			}
		})
	}
}

// A crash or a bad disk can leave any end of a file. Each part of the summary is then right, or absent.
func TestADamagedSummaryClaimsNothingFalse(t *testing.T) {
	dir := t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	batches := []store.Batch{newSender("a", 1, 1e6).next(store.Gap{Lost: 1}, 3)}
	w.Append(&batches[0])
	check(t, w.Close())
	h, err := store.OpenHistory(dir)
	check(t, err)
	h.Damage = func(*store.DamageError) {}
	want, _ := claims(onlySegment(t, h))
	outline, _ := onlySegment(t, h).Outline()
	path := filepath.Join(dir, "000000000001.rts")
	whole, err := os.ReadFile(path)
	check(t, err)

	reported := false
	for at := int(outline.End.Offset); at < len(whole); at++ {
		whole[at] ^= 1
		for _, content := range [][]byte{whole, whole[:at]} {
			check(t, os.WriteFile(path, content, 0o600))
			got, damaged := claims(onlySegment(t, h))
			reported = reported || damaged
			for i := range got {
				if !reflect.DeepEqual(got[i], want[i]) && !reflect.DeepEqual(got[i], noClaims[i]) {
					t.Fatalf("with damage at %d, the segment claims %+v", at, got[i])
				}
			}
			wantSameFacts(t, readAll(t, h), batches)
		}
		whole[at] ^= 1
	}
	if !reported {
		t.Error("no damage was reported")
	}
}
