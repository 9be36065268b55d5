package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/console"
	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// Console times the views of the web console beside DuckDB, and collection beside open pages.
type Console struct {
	Dir string
	// Keep, unless it is empty, is where the histories and their exports stay for later runs.
	Keep    string
	Records uint64
	Rounds  int
	// Rate and Duration are those of each run of collection.
	Rate     float64
	Duration time.Duration
	// Only, unless it is empty, names the views to time. Collection counts as one.
	Only []string
}

// Run asks each view in turn of a console and of DuckDB, and fails unless their answers are equal.
func (b *Console) Run(ctx context.Context) (*Comparison, error) {
	if err := b.checkOnly(); err != nil {
		return nil, err
	}
	dir, remove, err := scratch(b.Dir, 0)
	if err != nil {
		return nil, err
	}
	defer remove()
	if b.Keep != "" {
		dir = b.Keep
	}

	c := newComparison()
	for _, l := range consoleLayouts {
		wanted := slices.DeleteFunc(views(l), func(v view) bool { return !b.wants(v.name + l.suffix) })
		if len(wanted) == 0 {
			continue
		}
		data := consoleData{layout: l, count: b.Records, dir: filepath.Join(dir, fmt.Sprint(b.Records, l.suffix))}
		if err := c.addViews(ctx, data, wanted, b.Rounds); err != nil {
			return nil, err
		}
	}
	if !b.wants(collectionName) {
		return c, nil
	}
	return c, b.addCollection(ctx, c)
}

var consoleLayouts = []layout{compact, scattered}

func (b *Console) wants(name string) bool { return len(b.Only) == 0 || slices.Contains(b.Only, name) }

func (b *Console) checkOnly() error {
	names := []string{collectionName}
	for _, l := range consoleLayouts {
		for _, v := range views(l) {
			names = append(names, v.name+l.suffix)
		}
	}
	for _, name := range b.Only {
		if !slices.Contains(names, name) {
			return fmt.Errorf("--only: %q is no view: %s", name, conf.Suggest(name, names))
		}
	}
	return nil
}

// consoleData is a history and its export.
type consoleData struct {
	layout
	count uint64
	dir   string
}

func (d consoleData) historyDir() string { return filepath.Join(d.dir, "history") }
func (d consoleData) exportDir() string  { return filepath.Join(d.dir, "export") }

func (d consoleData) open() (scan.Source, error) { return scan.Open(d.historyDir()) }

// generate writes whichever of the two an earlier run has not left.
func (d consoleData) generate(ctx context.Context) error {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	err := d.writeUnlessKept(d.historyDir(), func(dir string) error {
		_, err := d.write(ctx, dir, d.count)
		return err
	})
	if err != nil {
		return err
	}
	source, err := d.open()
	if err != nil {
		return err
	}
	return d.writeUnlessKept(d.exportDir(), func(dir string) error { return exportParquet(ctx, source, dir) })
}

// writeUnlessKept gives a directory its name only once it is whole, so that no run takes up what another broke off.
func (d consoleData) writeUnlessKept(dir string, write func(dir string) error) error {
	const onDisk = store.RecordSize / 2
	_, err := os.Stat(dir)
	if err == nil {
		return nil
	}
	unfinished, remove, err := scratch(d.dir, int64(min(d.count, 1<<48))*onDisk)
	if err != nil {
		return err
	}
	defer remove()
	if err := write(unfinished); err != nil {
		return err
	}
	return os.Rename(unfinished, dir)
}

// blocksIn counts the blocks that have records from one time up to another, or may have.
func (d consoleData) blocksIn(span timeRange) (count uint64, err error) {
	history, err := store.OpenHistory(d.historyDir())
	if err != nil {
		return 0, err
	}
	err = history.Blocks(store.Selection{}, func(b store.Block) error {
		first, last := b.Span()
		if first.Before(span.To) && !last.Before(span.From) {
			count++
		}
		return nil
	})
	return count, err
}

// viewRig is a console and DuckDB over the same records.
type viewRig struct {
	consoleData
	client consoleClient
	db     *duckDB
	// whole is the span of all records, as the console gives it.
	whole timeRange
}

// addViews serves a history as `collector web` does, and times each view.
func (c *Comparison) addViews(ctx context.Context, data consoleData, wanted []view, rounds int) error {
	_, err := exec.LookPath("duckdb")
	if err != nil {
		for _, v := range wanted {
			c.Results = append(c.Results, skipped(v.name+data.suffix, errNoDuckDB), skipped("duckdb-"+v.name+data.suffix, errNoDuckDB))
		}
		return nil
	}
	if err := data.generate(ctx); err != nil {
		return err
	}
	client, stop, err := startConsole(console.Config{Open: data.open, Limits: console.AtOnce(consoleQuestions)})
	if err != nil {
		return err
	}
	defer stop()

	rig := viewRig{consoleData: data, client: client, db: &duckDB{dir: data.exportDir()}}
	rig.whole, err = client.wholeRange(ctx)
	if err := errors.Join(err, rig.db.timeStart(ctx)); err != nil {
		return err
	}
	for _, v := range wanted {
		if err := c.addView(ctx, v, &rig, rounds); err != nil {
			return fmt.Errorf("%s%s: %w", v.name, data.suffix, err)
		}
	}
	return nil
}

// addView lets the console and DuckDB take turns, and adds the median of each.
func (c *Comparison) addView(ctx context.Context, v view, rig *viewRig, rounds int) error {
	name := v.name + rig.suffix
	span := v.rangeIn(rig.whole)
	blocksInRange, err := rig.blocksIn(span)
	if err != nil {
		return err
	}
	var ours, theirs []Result
	for range rounds {
		var responses []response
		our, err := watched(name, rig.count, func() (err error) {
			responses, err = v.ask(ctx, rig.client, span)
			return err
		})
		if err != nil {
			return err
		}
		shown, err := v.read(responses)
		if err != nil {
			return err
		}
		if shown.blocks > blocksInRange {
			return fmt.Errorf("a question opens %d blocks, and only %d are in its range", shown.blocks, blocksInRange)
		}
		their, err := rig.db.check(ctx, name, rig.count, v.sql(span, shown.step), shown.lines)
		if err != nil {
			return err
		}
		const note = "%.0f ms; opens %d of the %d blocks in its range; %d progress lines; %s"
		our.Note = new(fmt.Sprintf(note, float64(rig.count) / *our.Mpps / 1e3, shown.blocks, blocksInRange, shown.progressLines, *our.Note))
		ours = append(ours, our)
		theirs = append(theirs, their)
	}
	c.Results = append(c.Results, medianByCPU(ours), medianByCPU(theirs))
	if v.target > 0 {
		c.cheaper(name, "duckdb-"+name, v.target)
	}
	return nil
}
