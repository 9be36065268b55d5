package export

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

// This file makes the histories that the tests export, and reads the exports back.

var check = testkit.Check

// midnight is when record 500 of every stream was seen. Records are a millisecond apart.
var midnight = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func timeOf(number uint64) time.Time {
	return midnight.Add(time.Duration(int64(number)-500) * time.Millisecond)
}

// batchOf returns records whose source port is their number. The even ones are TCP, and the odd ones UDP.
func batchOf(switchName string, epoch uint32, first uint64, count int) *store.Batch {
	b := &store.Batch{
		Switch:  switchName,
		Epoch:   epoch,
		First:   first,
		Records: make([]byte, count*store.RecordSize),
		Clock:   store.Clock{Wall: timeOf(0).UnixNano()},
	}
	for i := range count {
		number := first + uint64(i)
		proto := uint8(ipproto.TCP)
		transport := testkit.TCP(uint16(number), 443, 1000, 2000, 0x10, nil, 0)
		if number%2 == 1 {
			proto = ipproto.UDP
			transport = testkit.UDP(uint16(number), 53, 0)
		}
		b.Record(i).Set(&store.Fields{
			Seq:             uint32(number),
			Proto:           proto,
			FrameLen:        100,
			InPort:          7,
			SwitchTime:      number * uint64(time.Millisecond),
			IPHeader:        testkit.IPv4(1, 2, proto, 0, transport)[:20],
			TransportOffset: 20,
			TransportHeader: transport,
		})
		b.Record(i).Seal(epoch)
	}
	return b
}

// appendSegment adds one segment with the batches to a history. It returns the history's end.
func appendSegment(t *testing.T, dir string, batches ...*store.Batch) store.Position {
	t.Helper()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	for _, b := range batches {
		w.Append(b)
	}
	check(t, w.Close())
	end, _ := w.Written()
	return end
}

func sourceOf(t *testing.T, batches ...*store.Batch) scan.Source {
	t.Helper()
	dir := t.TempDir()
	appendSegment(t, dir, batches...)
	source, err := scan.Open(dir)
	check(t, err)
	return source
}

// exportedRecord is some columns of the records table.
type exportedRecord struct {
	Seq     int64  `parquet:"seq"`
	Switch  string `parquet:"switch"`
	Src     string `parquet:"src"`
	SrcPort *int32 `parquet:"sport,optional"`
	TCPSeq  *int64 `parquet:"tcp_seq,optional"`
	Time    int64  `parquet:"time_ns"`
}

func filesOf(t *testing.T, out, table string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(out, table, "*", "*", "*.parquet"))
	check(t, err)
	return paths
}

func readTable[T any](t *testing.T, out, table string) (rows []T) {
	t.Helper()
	for _, path := range filesOf(t, out, table) {
		some, err := parquet.ReadFile[T](path)
		check(t, err)
		rows = append(rows, some...)
	}
	return rows
}

// wantExported fails the test unless the export holds each record of the batches once, and no other.
func wantExported(t *testing.T, out string, batches ...*store.Batch) {
	t.Helper()
	surplus := map[string]int{}
	for _, r := range readTable[exportedRecord](t, out, "records") {
		surplus[fmt.Sprintf("record %d of %q", r.Seq, r.Switch)]++
	}
	for _, b := range batches {
		for i := range b.Len() {
			surplus[fmt.Sprintf("record %d of %q", b.First+uint64(i), b.Switch)]--
		}
	}
	for record, n := range surplus {
		if n != 0 {
			t.Fatalf("the export has %s %+d times too often", record, n)
		}
	}
}
