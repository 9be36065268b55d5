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

	"github.com/ringtap/ringtap/internal/output"
	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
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
	// Rounds is how often each question is asked beside DuckDB, which gets the largest size.
	Rounds int
}

// queryHistory is a history that has been written.
type queryHistory struct {
	layout
	landmarks landmarks
	source    scan.Source
	count     uint64
}

// Run measures each history just after writing it, so it is in the page cache as far as it fits.
func (q *Queries) Run(ctx context.Context) (*Comparison, error) {
	const onDisk = store.RecordSize / 2
	mostRecords := min(max(slices.Max(q.Sizes), 4*q.Beside), 1<<48)
	dir, remove, err := scratch(q.Dir, int64(mostRecords)*onDisk)
	if err != nil {
		return nil, err
	}
	defer remove()
	wanted, err := filter.Parse(ourFilter)
	if err != nil {
		return nil, err
	}
	scope := scan.Scope{Filter: wanted}

	c := newComparison()
	h, err := generateHistory(ctx, dir, compact, q.Beside)
	if err != nil {
		return nil, err
	}
	if err := c.addBesideTshark(ctx, h.source, scope, q.Beside, filepath.Join(dir, "export.pcapng")); err != nil {
		return nil, err
	}
	c.faster("scan", "tshark", 50)
	for _, count := range slices.Sorted(slices.Values(q.Sizes)) {
		h, err = generateHistory(ctx, dir, compact, count)
		if err != nil {
			return nil, err
		}
		if err := c.addQuestions(ctx, h, scope); err != nil {
			return nil, err
		}
	}

	exportDir := filepath.Join(dir, "export")
	if err := c.addBesideDuckDB(ctx, h, exportDir, q.Rounds); err != nil {
		return nil, err
	}
	h, err = generateHistory(ctx, dir, scattered, h.count)
	if err != nil {
		return nil, err
	}
	return c, c.addBesideDuckDB(ctx, h, exportDir, q.Rounds)
}

// generateHistory writes a history below dir, in place of the last one.
func generateHistory(ctx context.Context, dir string, l layout, count uint64) (h queryHistory, err error) {
	h = queryHistory{layout: l, count: count}
	path := filepath.Join(dir, "history")
	if err := os.RemoveAll(path); err != nil {
		return h, err
	}
	h.landmarks, err = l.write(ctx, path, count)
	if err != nil {
		return h, err
	}
	h.source, err = scan.Open(path)
	return h, err
}

func (c *Comparison) addWatched(name string, count uint64, job func() error) error {
	r, err := watched(name, count, job)
	c.Results = append(c.Results, r)
	return err
}

// watched times a job, and notes what it read, its highest memory, and how many cores it kept busy.
func watched(name string, count uint64, job func() error) (Result, error) {
	debug.FreeOSMemory()
	watching, stop := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	var peak int64
	watcher.Go(func() {
		for more := true; more; more = host.Sleep(watching, 10*time.Millisecond) {
			peak = max(peak, host.Resident(os.Getpid()))
		}
	})
	readBefore := host.BytesRead()
	r, err := timed(name, count, job)
	stop()
	watcher.Wait()

	read := host.BytesRead() - readBefore
	cores := *r.CPU * *r.Mpps / 1e3
	r.Note = new(fmt.Sprintf("read %s, %s of memory, %.1f cores", units.Size(read), units.Size(peak), cores))
	return r, err
}

// addScan times a query whose time range holds count records. It returns how many passed the filter.
func (c *Comparison) addScan(ctx context.Context, name string, source scan.Source, scope scan.Scope, count uint64) (uint64, error) {
	var result query.RecordsResult
	err := c.addWatched(name, count, func() (err error) {
		result, err = output.Records(ctx, io.Discard, output.CSV, query.Records{Scope: scope}, source)
		return err
	})
	if err == nil && result.Coverage.Records != count {
		return 0, fmt.Errorf("%s saw %d of %d records", name, result.Coverage.Records, count)
	}
	return result.Count, err
}

func (c *Comparison) addQuestions(ctx context.Context, h queryHistory, scope scan.Scope) error {
	source, count := h.source, h.count
	if _, err := c.addScan(ctx, fmt.Sprint("scan-", count), source, scope, count); err != nil {
		return err
	}

	second := scope
	second.From = historyStart.Add(middleSecond(count))
	second.To = second.From.Add(time.Second)
	if _, err := c.addScan(ctx, fmt.Sprint("second-", count), source, second, h.landmarks.inMiddleSecond); err != nil {
		return err
	}

	var packets uint64
	err := c.addWatched(fmt.Sprint("flows-", count), count, func() error {
		_, err := query.Flows{}.Run(ctx, source, func(f *query.Flow) error {
			packets += f.Packets
			return nil
		})
		return err
	})
	if err == nil && packets != count {
		return fmt.Errorf("the flows hold %d of %d records", packets, count)
	}
	return err
}

func (c *Comparison) addBesideTshark(ctx context.Context, source scan.Source, scope scan.Scope, count uint64, path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = export.Pcapng(ctx, source, scan.Scope{}, f, export.Options{})
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	ours, err := c.addScan(ctx, "scan", source, scope, count)
	if err != nil {
		return err
	}

	r, lines := tshark(ctx, count, "-r", path, "-Y", tsharkFilter)
	theirs := uint64(bytes.Count(lines, []byte("\n")))
	if r.Skipped == nil && theirs != ours {
		return fmt.Errorf("tshark finds %d packets, and ringtap %d", theirs, ours)
	}
	c.Results = append(c.Results, r)
	return os.Remove(path)
}
