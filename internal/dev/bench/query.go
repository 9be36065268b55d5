package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"
)

// One filter, in ringtap's words and in tshark's.
const ourFilter, tsharkFilter = "tcp and port 443 and syn", "tcp.port == 443 and tcp.flags.syn == 1"

// Queries times questions to histories of generated traffic.
type Queries struct {
	Dir   string
	Sizes []uint64
	// Beside is the size of the history that is also exported for tshark, whose memory grows with it.
	Beside uint64
}

// Run measures each history just after writing it, so it is in the page cache as far as it fits.
func (q *Queries) Run(ctx context.Context) (*Comparison, error) {
	const onDisk = store.RecordSize / 2
	dir, remove, err := scratch(q.Dir, int64(min(max(slices.Max(q.Sizes), 4*q.Beside), 1<<48))*onDisk)
	if err != nil {
		return nil, err
	}
	defer remove()
	c, whole := newComparison(), query.Source{Path: filepath.Join(dir, "history")}
	filtered := whole
	if filtered.Filter, err = filter.Parse(ourFilter); err != nil {
		return nil, err
	}
	for i, count := range append([]uint64{q.Beside}, q.Sizes...) {
		if err = errors.Join(os.RemoveAll(whole.Path), writeHistory(ctx, whole.Path, generated(min(count, 1<<20)), count, false)); err == nil && i == 0 {
			err = c.addBesideTshark(ctx, filtered, count, filepath.Join(dir, "export.pcapng"))
		} else if err == nil {
			err = c.addQuestions(ctx, filtered, count)
		}
		if err != nil {
			return nil, err
		}
	}
	c.faster("scan", "tshark", 50)
	return c, nil
}

// addWatched times a job, and notes what it read, its highest memory, and how many cores it kept busy.
func (c *Comparison) addWatched(ctx context.Context, name string, count uint64, job func() error) error {
	debug.FreeOSMemory()
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	var peak int64
	watcher.Go(func() {
		for more := true; more; more = host.Sleep(watching, 10*time.Millisecond) {
			peak = max(peak, host.Resident(os.Getpid()))
		}
	})
	read := host.BytesRead()
	r, err := timed(name, count, job)
	stop()
	watcher.Wait()
	r.Note = new(fmt.Sprintf("read %s, %s of memory, %.1f cores", units.Size(host.BytesRead()-read), units.Size(peak), *r.CPU**r.Mpps/1e3))
	c.Results = append(c.Results, r)
	return err
}

func (c *Comparison) addScan(ctx context.Context, name string, s query.Source, count uint64) (found uint64, err error) {
	err = c.addWatched(ctx, name, count, func() error {
		printed, coverage, err := query.Query(ctx, s, io.Discard, query.CSV, 0)
		if found = printed; err == nil && coverage.Records != count {
			err = fmt.Errorf("%s saw %d of %d records", name, coverage.Records, count)
		}
		return err
	})
	return found, err
}

func (c *Comparison) addQuestions(ctx context.Context, s query.Source, count uint64) error {
	const perSecond = 1_000_000
	second := s
	second.From = historyStart.Add(time.Duration(count/2/perSecond) * time.Second)
	second.To = second.From.Add(time.Second)
	_, scanErr := c.addScan(ctx, fmt.Sprint("scan-", count), s, count)
	_, secondErr := c.addScan(ctx, fmt.Sprint("second-", count), second, min(count, perSecond))
	return errors.Join(scanErr, secondErr, c.addWatched(ctx, fmt.Sprint("flows-", count), count, func() error {
		_, err := query.Flows{}.Run(ctx, query.Source{Path: s.Path}, func(*query.Flow) error { return nil })
		return err
	}))
}

func (c *Comparison) addBesideTshark(ctx context.Context, s query.Source, count uint64, path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, exportErr := export.Pcapng(ctx, query.Source{Path: s.Path}, f)
	found, scanErr := c.addScan(ctx, "scan", s, count)
	if err := errors.Join(exportErr, f.Close(), scanErr); err != nil {
		return err
	}
	r, lines := tshark(ctx, count, "-r", path, "-Y", tsharkFilter)
	if theirs := uint64(bytes.Count(lines, []byte("\n"))); r.Skipped == nil && theirs != found {
		return fmt.Errorf("tshark finds %d packets, and ringtap %d", theirs, found)
	}
	c.Results = append(c.Results, r)
	return os.Remove(path)
}
