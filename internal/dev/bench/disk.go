package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/ringtap/ringtap/internal/dev/traffic"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

// Disk sets the history beside the disk that it is on, and verify beside tshark, on size bytes each.
func Disk(ctx context.Context, dir string, size int64, rounds int) (*Comparison, error) {
	dir, remove, err := scratch(dir, 2*size)
	if err != nil {
		return nil, err
	}
	defer remove()
	count := uint64(size / store.RecordSize)
	everyday := generated(traffic.Everyday, min(count, maxGenerated))
	flood := generated(traffic.Flood, min(count, maxGenerated))
	history := filepath.Join(dir, "history")
	contenders := []func() (Result, error){
		func() (Result, error) { return timeDisk(dir, size) },
		func() (Result, error) { return timeHistory(ctx, "history", history, everyday, count, false) },
		func() (Result, error) { return timeHistory(ctx, "history-raw", history, everyday, count, true) },
		func() (Result, error) { return timeHistory(ctx, "history-flood", history, flood, count, false) },
	}
	results := make([][]Result, len(contenders))
	for range rounds {
		for i, measure := range contenders {
			r, err := measure()
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], r)
		}
	}
	c := newComparison()
	for _, r := range results {
		c.Results = append(c.Results, medianResult(r))
	}
	c.faster("history", "disk", 0.8)
	c.faster("history", "history-raw", 1)
	c.cheaper("history-flood", "history", 0.5)
	return c, c.addVerify(ctx, filepath.Join(dir, "frames.pcap"), size)
}

func timeDisk(dir string, size int64) (Result, error) {
	r, err := timed("disk", uint64(size/store.RecordSize), func() error {
		_, err := diskSpeed(dir, size)
		return err
	})
	r.Note = new(byteRate(r))
	return r, err
}

// timeHistory writes a history, checks it, and removes it.
func timeHistory(ctx context.Context, name, dir string, records []byte, count uint64, raw bool) (Result, error) {
	r, err := timed(name, count, func() error { return writeHistory(ctx, dir, records, count, raw) })
	if err != nil {
		return Result{}, err
	}
	if err := checkHistory(ctx, dir, records, count); err != nil {
		return Result{}, err
	}
	r.Note = new(fmt.Sprintf("%s, %.1f bytes each on disk", byteRate(r), float64(sizeOf(dir))/float64(count)))
	return r, os.RemoveAll(dir)
}

func byteRate(r Result) string {
	return fmt.Sprintf("%s/s of records", units.Size(int64(*r.Mpps*1e6*store.RecordSize)))
}

// diskSpeed writes a file from start to end, waits for the disk, and returns the bytes a second.
func diskSpeed(dir string, size int64) (speed float64, err error) {
	f, err := os.CreateTemp(dir, tempPrefix)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close(), os.Remove(f.Name())) }()
	block := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block) // never fails
	start := time.Now()
	var written int64
	for written < size {
		n, err := f.Write(block)
		if err != nil {
			return 0, err
		}
		written += int64(n)
	}
	if err := f.Sync(); err != nil {
		return 0, err
	}
	return float64(written) / time.Since(start).Seconds(), nil
}
