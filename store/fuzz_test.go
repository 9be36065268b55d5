package store

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func fuzzFile(f *testing.F, fixture string, read func(t *testing.T, dir, path string)) {
	seed, err := os.ReadFile(filepath.Join("testdata", "v1", fixture))
	check(f, err)
	f.Add(seed)
	f.Add(seed[:len(seed)/2])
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
	fuzzFile(f, "buffer.ring", func(t *testing.T, _, path string) {
		ring, err := OpenRing(path)
		if err == nil {
			check(t, ring.Close())
			readRing(t, path)
		}
	})
}

// FuzzRuns reaches the parser that a block's checksum shields from FuzzSegment.
func FuzzRuns(f *testing.F) {
	f.Add(appendRuns(nil, []Batch{{Switch: "a", Records: numbered(0)[:]}}, map[uint32]string{}), uint8(1))
	f.Fuzz(func(t *testing.T, desc []byte, count uint8) {
		runs, err := parseRuns(nil, desc, make([]byte, int(count)*RecordSize), map[uint32]string{})
		for i := range runs {
			count -= uint8(runs[i].Len())
		}
		if err == nil && count != 0 {
			t.Errorf("%d records belong to no run", count)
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

// The columns give back any bytes, sealed or not, and the decoder does not panic on any input.
func FuzzColumns(f *testing.F) {
	f.Add(slices.Concat(numbered(1<<32 - 1)[:], numbered(0)[:], bytes.Repeat([]byte{0xa5, 1, 2}, 50)))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decodeColumns(nil, data, 1)
		records := data[:min(len(data)/RecordSize, blockRecords)*RecordSize]
		got, err := decodeColumns(nil, encodeColumns(nil, records), len(records)/RecordSize)
		if err != nil || !bytes.Equal(got, records) {
			t.Errorf("%x came back as %x: %v", records, got, err)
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
