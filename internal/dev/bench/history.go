package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/store"
)

// historyStart is when the first record of a benchmark's history was sent.
var historyStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	historyRate  = 1_000_000
	historyEpoch = 1
	// maxGenerated is how many different records a history that is timed has. A longer one repeats them.
	maxGenerated = 1 << 20
)

// generated returns count records of generated traffic.
func generated(mix traffic.Mix, count uint64) []byte {
	records := make([]byte, count*store.RecordSize)
	traffic.NewGenerator(mix, historyRate, 1).Records(records, 0, historyEpoch)
	return records
}

// writeHistory stores records over and over until there are count, as fast as the history takes them.
func writeHistory(ctx context.Context, dir string, records []byte, count uint64, raw bool) error {
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true, Raw: raw})
	if err != nil {
		return err
	}
	b := store.Batch{Switch: "bench", Epoch: historyEpoch}
	for b.First < count && ctx.Err() == nil {
		b.Clock.Wall = historyStart.UnixNano() + int64(b.First)*int64(time.Second/historyRate)
		size := min(uint64(len(records)), (count-b.First)*store.RecordSize)
		for part := range slices.Chunk(records[:size], batchRecords*store.RecordSize) {
			b.Records = part
			w.Append(&b)
			b.First += uint64(b.Len())
		}
	}
	return errors.Join(w.Close(), ctx.Err())
}

// checkHistory reads back what writeHistory stored, and compares every byte.
func checkHistory(ctx context.Context, dir string, records []byte, count uint64) error {
	history, err := store.OpenHistory(dir)
	if err != nil {
		return err
	}
	period := uint64(len(records) / store.RecordSize)
	var read uint64
	err = history.Scan(time.Time{}, time.Time{}, func(b *store.Batch) error {
		for i := range b.Len() {
			if *b.Record(i) != *recordAt(records, int(read%period)) {
				return fmt.Errorf("record %d of the history is not the one that was written", read)
			}
			read++
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if read != count {
		return fmt.Errorf("the history holds %d of %d records", read, count)
	}
	return nil
}
