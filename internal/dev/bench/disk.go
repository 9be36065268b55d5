package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/internal/source/capture"
	"github.com/ringtap/ringtap/store"
)

// diskSpeed writes a file from start to end, waits for the disk, and returns the bytes a second.
func diskSpeed(dir string, size int64) (speed float64, err error) {
	f, err := os.CreateTemp(dir, "ringtap-bench-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close(), os.Remove(f.Name())) }()
	block := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block) // never fails
	start, written := time.Now(), int64(0)
	for ; written < size && err == nil; written += int64(len(block)) {
		_, err = f.Write(block)
	}
	err = errors.Join(err, f.Sync())
	return float64(written) / time.Since(start).Seconds(), err
}

// historyStart is when the first record of a benchmark's history was sent. One follows each microsecond.
var historyStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// generated returns count records of generated traffic.
func generated(count uint64) []byte {
	records := make([]byte, count*store.RecordSize)
	softswitch.NewGenerator(1).Records(records, 0, 1000, 1)
	return records
}

// writeHistory stores records over and over until there are count, as fast as the history takes them.
func writeHistory(ctx context.Context, dir string, records []byte, count uint64, raw bool) error {
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true, Raw: raw})
	if err != nil {
		return err
	}
	b := store.Batch{Switch: "bench", Epoch: 1}
	for b.First < count && ctx.Err() == nil {
		b.Clock.Wall = historyStart.UnixNano() + int64(b.First)*1000
		for b.Records = range slices.Chunk(records[:min(uint64(len(records)), (count-b.First)*store.RecordSize)], 256*store.RecordSize) {
			w.Append(&b)
			b.First += uint64(b.Len())
		}
	}
	return errors.Join(w.Close(), ctx.Err())
}

func sizeOf(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return nil // what cannot be read has no size
	})
	return size
}

// timed runs job on count records, with the CPU time of this process and of the programs that it ran.
func timed(name string, count uint64, job func() error) (Result, error) {
	cpu, start := host.ProcessCPU(os.Getpid())+host.ChildrenCPU(), time.Now()
	err := job()
	elapsed := time.Since(start)
	cpu = host.ProcessCPU(os.Getpid()) + host.ChildrenCPU() - cpu
	return Result{Name: name, Mpps: new(float64(count) / elapsed.Seconds() / 1e6), CPU: new(float64(cpu) / float64(count))}, err
}

// scratch makes a directory below dir that has room for size bytes.
func scratch(dir string, size int64) (path string, remove func(), err error) {
	if err = checkRoom(dir, size); err == nil {
		path, err = os.MkdirTemp(dir, "ringtap-bench-")
	}
	return path, func() { _ = os.RemoveAll(path) }, err // the results matter more than a leftover
}

// Disk sets the history beside the disk that it is on, and verify beside tshark, on size bytes each.
func Disk(ctx context.Context, dir string, size int64, rounds int) (*Comparison, error) {
	dir, remove, err := scratch(dir, 2*size)
	if err != nil {
		return nil, err
	}
	defer remove()
	count := uint64(size / store.RecordSize)
	records, history := generated(min(count, 1<<20)), filepath.Join(dir, "history")
	samples := map[string][]Result{}
	for range rounds {
		for _, name := range []string{"disk", "history", "history-raw"} {
			r, err := timed(name, count, func() (err error) {
				if name == "disk" {
					_, err = diskSpeed(dir, size)
					return err
				}
				return writeHistory(ctx, history, records, count, name == "history-raw")
			})
			if r.Note = new(fmt.Sprintf("%s/s of records", units.Size(int64(*r.Mpps*1e6*store.RecordSize)))); name != "disk" {
				*r.Note += fmt.Sprintf(", %.1f bytes each on disk", float64(sizeOf(history))/float64(count))
			}
			if err = errors.Join(err, os.RemoveAll(history)); err != nil {
				return nil, err
			}
			samples[name] = append(samples[name], r)
		}
	}
	c := newComparison(middle(samples["disk"]), middle(samples["history"]), middle(samples["history-raw"]))
	c.faster("history", "disk", 0.8)
	c.faster("history", "history-raw", 1)
	return c, c.addVerify(ctx, filepath.Join(dir, "frames.pcap"), size)
}

// middle returns the sample with the median rate.
func middle(samples []Result) Result {
	slices.SortFunc(samples, func(a, b Result) int { return int(1e6 * (*a.Mpps - *b.Mpps)) })
	return samples[len(samples)/2]
}

func (c *Comparison) addVerify(ctx context.Context, path string, size int64) error {
	r, err := newRings(1, store.MinRingSize)
	if err != nil {
		return err
	}
	defer r.close() //nolint:errcheck // memory that was never written
	w, err := capture.Create(path)
	if err != nil {
		return err
	}
	source := newFrameSource(r, make([]engine.Endpoint, 1))
	for written := int64(0); written < size; written += int64(len(source.buffer) + 16*frameStep) {
		source.next()
		for _, frame := range source.frames {
			w.Write(historyStart, frame)
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	count := uint64(source.made)
	ours, err := timed("verify", count, func() error {
		reader, err := capture.Open(path)
		if err != nil {
			return err
		}
		verdict, err := capture.Verify(ctx, reader)
		if err == nil && (verdict.ICRCGood != count || !verdict.Sound()) {
			err = fmt.Errorf("verify finds %d of %d frames good", verdict.ICRCGood, count)
		}
		return errors.Join(err, reader.Close())
	})
	theirs, _ := tshark(ctx, count, "-r", path, "-q", "-Y", "infiniband.bth.psn")
	c.Results = append(c.Results, ours, theirs)
	c.faster("verify", "tshark", 20)
	return err
}

// tshark times a run over count packets, with no names looked up.
func tshark(ctx context.Context, count uint64, args ...string) (r Result, output []byte) {
	r, err := timed("tshark", count, func() (err error) {
		output, err = exec.CommandContext(ctx, "tshark", append([]string{"-n"}, args...)...).Output()
		return err
	})
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return skipped("tshark", fmt.Errorf("%w: %s", err, bytes.TrimSpace(failed.Stderr))), nil
	} else if err != nil {
		return skipped("tshark", errors.New("it is not installed: apt install tshark")), nil
	}
	return r, output
}
