package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/output/export"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// This file asks the same questions of a history, and of DuckDB on that history's Parquet export.

// duckDB runs statements in the folder of an export.
type duckDB struct {
	dir string
	// startCPU is what a run with no statement takes, in ns. It is left out of each figure.
	startCPU float64
}

var errNoDuckDB = errors.New("DuckDB is not installed: put duckdb on PATH")

// addBesideDuckDB exports a history of count records to dir, and times each question on both.
func (c *Comparison) addBesideDuckDB(ctx context.Context, h queryHistory, dir string, rounds int) error {
	_, err := exec.LookPath("duckdb")
	if err != nil {
		for _, q := range questions(h.landmarks) {
			c.Results = append(c.Results, skipped("duckdb-"+q.name+h.suffix, errNoDuckDB))
		}
		return nil
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it goes with the scratch directory
	if err := exportParquet(ctx, h.source, dir); err != nil {
		return err
	}
	db := &duckDB{dir: dir}
	if err := db.timeStart(ctx); err != nil {
		return err
	}
	for _, q := range questions(h.landmarks) {
		if err := c.addQuestion(ctx, q, h, db, rounds); err != nil {
			return fmt.Errorf("%s%s: %w", q.name, h.suffix, err)
		}
	}
	return nil
}

func exportParquet(ctx context.Context, source scan.Source, dir string) error {
	place, err := export.OpenPlace(dir, "")
	if err != nil {
		return err
	}
	_, err = export.Parquet(ctx, source, scan.Scope{}, place, false, export.Options{})
	return err
}

// addQuestion lets the two take turns, and adds the median of each. It fails unless their answers are equal.
func (c *Comparison) addQuestion(ctx context.Context, q question, h queryHistory, db *duckDB, rounds int) error {
	name := q.name + h.suffix
	var ours, theirs []Result
	for range rounds {
		var ourAnswer []string
		our, err := watched(name, h.count, func() (err error) {
			ourAnswer, err = q.ask(ctx, h.source)
			return err
		})
		if err != nil {
			return err
		}
		their, err := db.check(ctx, name, h.count, q.sql, ourAnswer)
		if err != nil {
			return err
		}
		ours = append(ours, our)
		theirs = append(theirs, their)
	}
	c.Results = append(c.Results, medianByCPU(ours), medianByCPU(theirs))
	c.cheaper(name, "duckdb-"+name, q.target)
	return nil
}

// check times a query on count records, and fails unless its answer is ours.
func (db *duckDB) check(ctx context.Context, name string, count uint64, sql string, ours []string) (Result, error) {
	var theirs []string
	r, err := timed("duckdb-"+name, count, func() (err error) {
		theirs, err = db.ask(ctx, sql)
		return err
	})
	if err != nil {
		return r, err
	}
	*r.CPU = max(*r.CPU-db.startCPU/float64(count), 0)
	r.Note = new(fmt.Sprintf("%d rows", len(theirs)))
	return r, compareAnswers(ours, theirs)
}

func medianByCPU(results []Result) Result {
	slices.SortFunc(results, func(a, b Result) int { return cmp.Compare(*a.CPU, *b.CPU) })
	return results[len(results)/2]
}

func compareAnswers(ours, theirs []string) error {
	slices.Sort(ours)
	slices.Sort(theirs)
	for i := range min(len(ours), len(theirs)) {
		if ours[i] != theirs[i] {
			return fmt.Errorf("ringtap answers %s where DuckDB answers %s", ours[i], theirs[i])
		}
	}
	if len(ours) != len(theirs) {
		return fmt.Errorf("ringtap answers with %d rows, and DuckDB with %d", len(ours), len(theirs))
	}
	return nil
}

func (db *duckDB) timeStart(ctx context.Context) error {
	var times []float64
	for range 3 {
		r, err := timed("", 1, func() error {
			_, err := db.run(ctx, "SELECT 1")
			return err
		})
		if err != nil {
			return err
		}
		times = append(times, *r.CPU)
	}
	db.startCPU = median(times)
	return nil
}

// ask runs a query on the table records. It makes no view, which would read the files' metadata once more.
func (db *duckDB) ask(ctx context.Context, sql string) ([]string, error) {
	return db.run(ctx, "WITH records AS (FROM read_parquet('records/*/*/*.parquet', hive_types_autocast = false)) "+sql)
}

func (db *duckDB) run(ctx context.Context, sql string) (lines []string, err error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "duckdb", "-list", "-separator", ",", "-noheader", "-c", sql)
	cmd.Dir = db.dir
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("duckdb: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.Fields(string(output)), nil
}
