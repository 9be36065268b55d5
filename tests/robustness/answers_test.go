package robustness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/ringtap/ringtap/tests/robustness/judge"
)

// This file reads answers as users' programs do.

// ask returns the coverage of a question's answer.
func (s *site) ask(args ...string) judge.Coverage {
	s.Helper()
	stdout, _ := s.run("collector", append(args, "--json")...)
	_, coverage := s.decodeAnswer(stdout, false)
	return coverage
}

func (s *site) decodeAnswer(text []byte, hasRecords bool) (records []judge.Record, coverage judge.Coverage) {
	s.Helper()
	var answer struct{ Records, Coverage json.RawMessage }
	check(s.T, json.Unmarshal(text, &answer))
	check(s.T, json.Unmarshal(answer.Coverage, &coverage))
	if hasRecords {
		check(s.T, json.Unmarshal(answer.Records, &records))
	}
	return records, coverage
}

// parseNote reads the coverage from the line that a command prints for people.
func (s *site) parseNote(note string) judge.Coverage {
	s.Helper()
	if !strings.Contains(note, "telemetry loss: ") {
		s.Fatalf("there is no coverage in %q", note)
	}
	figure := func(pattern string) uint64 {
		match := regexp.MustCompile(strings.Replace(pattern, "N", `([\d,]+)`, 1)).FindStringSubmatch(note)
		if match == nil {
			return 0
		}
		n, _ := strconv.ParseUint(strings.ReplaceAll(match[1], ",", ""), 10, 64)
		return n
	}
	return judge.Coverage{
		Records:         figure("N records exported"),
		Lost:            figure("N lost"),
		Overrun:         figure("N overrun"),
		Unstored:        figure("N unstored"),
		Removed:         figure("N removed"),
		AtMost:          strings.Contains(note, "loss: up to"),
		Inexact:         int(figure("missing uncounted: N")),
		Damaged:         int(figure("could not be read: N")),
		RemovedSegments: int(figure("removed from the store: N")),
		OlderRemoved:    strings.Contains(note, "older ones were removed") || strings.Contains(note, "all records have been removed"),
	}
}

// The columns of the Parquet tables that the judge needs.
type (
	recordRow struct {
		Seq    int64  `parquet:"seq"`
		Packet *int64 `parquet:"tcp_seq"`
		Time   int64  `parquet:"time_ns"`
	}
	gapRow struct {
		Stream   string `parquet:"stream"`
		Next     int64  `parquet:"next_seq"`
		Lost     int64  `parquet:"lost"`
		Overrun  int64  `parquet:"overrun"`
		Unstored int64  `parquet:"unstored"`
	}
	ledgerRow struct {
		Stream    string `parquet:"stream"`
		Exact     bool   `parquet:"exact"`
		Sent      int64  `parquet:"sent"`
		Collected int64  `parquet:"collected"`
		Lost      int64  `parquet:"lost"`
		Overrun   int64  `parquet:"overrun"`
		Unstored  int64  `parquet:"unstored"`
		Missing   []struct {
			First int64 `parquet:"first"`
			Last  int64 `parquet:"last"`
		} `parquet:"missing,list"`
		Truncated bool `parquet:"missing_truncated"`
	}
)

func readTable[Row any](s *site, dir, table string) (all []Row) {
	s.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, table, "*", "*", "*.parquet"))
	check(s.T, err)
	for _, path := range paths {
		rows, err := parquet.ReadFile[Row](path)
		check(s.T, err)
		all = append(all, rows...)
	}
	return all
}

func (s *site) readDataset(dir string) (d judge.Dataset) {
	s.Helper()
	for _, r := range readTable[recordRow](s, dir, "records") {
		d.Records = append(d.Records, judge.Record{Seq: uint64(r.Seq), Packet: uint32(*r.Packet), Time: time.Unix(0, r.Time)})
	}
	for _, g := range readTable[gapRow](s, dir, "gaps") {
		d.Gaps = append(d.Gaps, judge.Gap{Epoch: g.Stream, Next: uint64(g.Next), Count: uint64(g.Lost + g.Overrun + g.Unstored)})
	}
	for _, l := range readTable[ledgerRow](s, dir, "ledgers") {
		ledger := judge.Ledger{
			Epoch:     l.Stream,
			State:     "closed",
			Exact:     l.Exact,
			Sent:      uint64(l.Sent),
			Collected: uint64(l.Collected),
			Lost:      uint64(l.Lost),
			Overrun:   uint64(l.Overrun),
			Unstored:  uint64(l.Unstored),
			Truncated: l.Truncated,
		}
		for _, r := range l.Missing {
			ledger.Missing = append(ledger.Missing, [2]uint64{uint64(r.First), uint64(r.Last)})
		}
		d.Ledgers = append(d.Ledgers, ledger)
	}
	return d
}

// exportOnce exports a history as Parquet.
func (s *site) exportOnce(store string) (judge.Dataset, judge.Coverage) {
	s.Helper()
	out := s.TempDir()
	_, note := s.run("collector", "export", "--store", store, "--format", "parquet", "--out", out)
	defer func() { check(s.T, os.RemoveAll(out)) }()
	return s.readDataset(out), s.parseNote(note)
}
