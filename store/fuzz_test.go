package store

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/crc32"

	"github.com/ringtap/ringtap/store/internal/codec"
	"github.com/ringtap/ringtap/store/internal/summary"
)

func fuzzFile(f *testing.F, fixture string, read func(t *testing.T, dir, path string)) {
	versions, _ := filepath.Glob(filepath.Join("testdata", "v*", fixture))
	for _, path := range versions {
		seed, err := os.ReadFile(path)
		check(f, err)
		f.Add(seed)
		f.Add(seed[:len(seed)/2])
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		dir := t.TempDir()
		path := filepath.Join(dir, filepath.Base(fixture))
		check(t, os.WriteFile(path, content, 0o600))
		read(t, dir, path)
	})
}

// Whatever a file holds, no record that differs from the one written comes out of it.
func FuzzSegment(f *testing.F) {
	fuzzFile(f, "history/000000000001.rts", func(t *testing.T, dir, _ string) {
		_, _ = readHistory(t, dir, time.Time{}, time.Time{})
	})
}

func FuzzRingFile(f *testing.F) {
	version2, err := os.ReadFile(ringFixtures[2])
	check(f, err)
	f.Add(version2)
	fuzzFile(f, "buffer.ring", func(t *testing.T, _, path string) {
		ring, err := OpenRing(path)
		if err == nil {
			check(t, ring.Close())
			readRing(t, path)
		}
	})
}

// FuzzBlock gives each block good checksums, to reach the parsers that those shield from FuzzSegment.
func FuzzBlock(f *testing.F) {
	histories, _ := filepath.Glob("testdata/v*/history*")
	for _, dir := range histories {
		h, err := OpenHistory(dir)
		check(f, err)
		check(f, h.Blocks(Selection{}, func(b Block) error {
			desc, data, err := b.readBody(new([]byte))
			var table []byte
			if b.ref.encoding == encodingFlows {
				desc, table, _ = cutPart(desc)
				table, _ = tableOf(table)
			}
			f.Add(b.ref.encoding, uint8(b.Len()), desc, table, data)
			return err
		}))
	}
	f.Fuzz(func(t *testing.T, encoding, records uint8, desc, table, data []byte) {
		if encoding == encodingFlows {
			desc = appendPart(appendPart(appendPart(nil, desc), nil), table)
		}
		body := slices.Concat(desc, data)
		h := blockHeader{kind: kindRecords, encoding: encoding, records: uint32(records), bodyCRC: crc32.ChecksumIEEE(body)}
		h.descSize, h.dataSize = uint32(len(desc)), uint32(len(data))
		b, err := ParseBlock("fuzz", append(h.appendTo(nil, 0), body...))
		if err != nil {
			return
		}

		var buffer BlockBuffer
		_, _ = b.Runs(&buffer)
		_, _, _ = b.Outline(&buffer)
		_, _ = b.Flows(&buffer, func(*Flow) bool { return true })
		_, _ = b.ReadFlows(&buffer, []uint32{1})
		batches, err := b.Read(&buffer)
		read := 0
		for i := range batches {
			read += batches[i].Len()
		}
		if err == nil && read != b.Len() {
			t.Errorf("a block of %d records gave %d", b.Len(), read)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(numbered(1)[:])
	f.Fuzz(func(t *testing.T, content []byte) {
		var r Record
		copy(r[:], content)
		tcp := r.TCP()
		shortTCP := tcp != nil && len(tcp) < 20
		if len(r.TransportHeader()) > 56 || shortTCP || r.Src().Is4() == r.IsIPv6() {
			t.Errorf("%x", r)
		}
	})
}

func FuzzRingContent(f *testing.F) {
	f.Add(numbered(0)[:], uint64(3), true)
	f.Add(slices.Concat(numbered(64)[:], numbered(1<<31 + 1)[:]), uint64(1<<40), false)
	f.Fuzz(func(t *testing.T, content []byte, switchCount uint64, seal bool) {
		b := newBench(t, RingOptions{Size: MinRingSize}, 0)
		for n := range uint64(copy(b.ring.Bytes(), content) / RecordSize) {
			if seal {
				b.ring.slot(n).Seal(testEpoch)
			}
		}
		b.reader.Expect(switchCount >> 2)
		b.reader.Finish(b.now, func(batch *Batch) {
			for i := range batch.Len() {
				r := batch.Record(i)
				if !r.Sealed(testEpoch) || r.Seq() != uint32(batch.First)+uint32(i) {
					t.Fatalf("handed on %x", r)
				}
			}
		})
		l := b.reader.Ledger(0)
		if l.Sent != l.Collected+l.Lost+l.Overrun+l.Pending {
			t.Errorf("the ledger is %+v", l)
		}
	})
}

// FuzzSummary gives each part of a summary a good checksum, and puts it in a segment that has nothing else.
func FuzzSummary(f *testing.F) {
	fixture := &History{dir: "testdata/v2/history"}
	segments, err := fixture.Segments(Position{}, Position{})
	check(f, err)
	for kind := kindTotals; kind <= kindSwitchTotals; kind++ {
		_, err := segments[0].readSummary(kind, func(data []byte) error {
			f.Add(slices.Clone(data))
			return nil
		})
		check(f, err)
	}
	f.Add(packedFlows(summary.NewFlowsBuilder(1 << 20)))
	f.Add(packedFlows(summary.NewFlowSecondsBuilder(1 << 20)))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := Segment{path: filepath.Join(t.TempDir(), "segment")}
		check(t, os.WriteFile(s.path, append(make([]byte, blockHeaderSize), data...), 0o600))
		for i := range s.summary {
			kind := kindTotals + blockKind(i)
			s.summary[i].blockHeader = blockHeader{kind: kind, dataSize: uint32(len(data)), bodyCRC: crc32.ChecksumIEEE(data)}
		}
		filter, _ := s.Filter()
		filter.MayHaveAddress(netip.IPv6Loopback())
		outline, outlineErr := s.Outline()
		totals, _, totalsErr := s.Totals()
		if outlineErr != nil && outline != nil || totalsErr != nil && totals != nil {
			t.Error("a part that cannot be read makes a claim")
		}
		flows, _ := s.Flows()
		if flows != nil {
			_ = flows.Each(func(f *Flow) bool { return f.Packets > 0 })
		}
		seconds, _ := s.FlowSeconds()
		for _, second := range seconds {
			_ = second.Each(func(f *Flow) bool { return f.Packets > 0 })
		}
	})
}

type flowsBuilder interface {
	Add(*codec.Flows, []string)
	Finish() []byte
}

// packedFlows returns the flows of a segment whose blocks each have the same record.
func packedFlows(flows flowsBuilder) []byte {
	var b codec.Block
	new(codec.Encoder).Encode(&b, numbered(1)[:], []codec.Run{{Len: 1}})
	for range 10 {
		flows.Add(&b.Flows, []string{"leaf"})
	}
	return flows.Finish()
}
