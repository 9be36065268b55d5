package robustness

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/tests/robustness/judge"
)

// outcome is what a test can go on to check, once the judge has had its say.
type outcome struct {
	truth *judge.Truth
	books judge.Books
	// sent counts the frames on the wire, and stored the records in the histories.
	sent, stored uint64
}

// finish ends the traffic, closes the streams, stops the collectors, and has the judge check all that they have said and stored.
// Every fault must have been mended.
func (s *site) finish() (o outcome) {
	s.Helper()
	s.closeStreams()
	o.truth = s.truth()
	o.books.Reconfigured = s.reconfigured
	o.books.Forgotten = map[string]bool{}
	for _, c := range s.collectors() {
		if c.running() {
			c.testify(&o)
		}
		o.sent += s.frames(c.name)
	}
	s.accept("the books", o.truth.Books(o.books))
	s.note("%d records in %d streams: %d stored, %d unaccounted", o.sent, len(o.truth.Streams), o.stored, o.books.Switch.Unaccounted)
	return o
}

func (s *site) closeStreams() {
	s.Helper()
	s.stopLoad()
	s.send(1) // it comes out after all the others
	s.controller.Stop()
	// This is tried again because, after a partition, the switch may not know yet that the old controller has gone.
	testkit.Eventually(s.T, func() error {
		_, _, err := s.try("controller", "remove", "--config", s.configPath, "--election-id", "99")
		return err
	})
}

func (s *site) accept(what string, lies error) {
	s.Helper()
	if lies != nil {
		s.Errorf("the judge rejects %s:\n%v", what, lies)
	}
}

// settledInLog finds the streams that a collector has settled. It says only which ledgers have existed, and gives no figure.
var settledInLog = regexp.MustCompile(`msg="booked what.* epoch=(\w+)|msg="stream closed".* epoch=(\w+) exact=true`)

// testify stops the collector, has the judge check what it has said and stored, and adds its ledgers to the outcome.
func (c *collector) testify(o *outcome) {
	c.Helper()
	c.awaitFailing(false)
	last := c.status()
	c.process.Stop()
	for _, status := range c.statuses {
		c.accept("a status of "+c.name, o.truth.Status(c.name, status))
	}
	for _, answer := range c.liveAnswers {
		c.accept("a live answer of "+c.name, o.truth.LiveAnswer(c.name, answer.during, answer.coverage))
	}

	o.books.Kept = append(o.books.Kept, last.Streams...)
	for _, counters := range last.Switches {
		if counters.Relayed.After(o.books.Switch.Relayed) {
			o.books.Switch = counters
		}
	}
	if c.erased || !c.has("--store") {
		for _, match := range settledInLog.FindAllStringSubmatch(c.log(), -1) {
			o.books.Forgotten[match[1]+match[2]] = true
		}
	}
	if !c.has("--store") {
		return
	}

	found := c.examine(o.truth, c.store())
	o.stored += found.coverage.Records
	o.books.Kept = append(o.books.Kept, found.dataset.Ledgers...)
	for _, ledger := range last.Streams {
		c.accept("the last status of "+c.name, found.history.Ledger(ledger, c.erased))
	}
	if c.has("--export") {
		admitsRemoval := strings.Contains(c.log(), "removed from the history before they were exported")
		// The export's progress is in the history. If that has gone, the export refuses to go on.
		admitsRemoval = admitsRemoval || c.erased && strings.Contains(c.process.Output(), "has an export of this store already")
		c.accept("the continuous export of "+c.name, o.truth.Dataset(c.name, c.readDataset(c.export), admitsRemoval))
	}
}

type findings struct {
	history  *judge.History
	coverage judge.Coverage
	dataset  judge.Dataset
}

// examine has the judge check every kind of answer from the collector's history, or from a copy of it.
func (c *collector) examine(truth *judge.Truth, store string) (f findings) {
	c.Helper()
	stdout, _ := c.run("collector", "query", "--store", store, "--json")
	records, coverage := c.decodeAnswer(stdout, true)
	history, err := truth.History(c.name, records)
	c.accept("the records of "+c.name, err)
	c.accept("a query of "+c.name, history.Answer(judge.Range{}, coverage))
	for _, question := range []string{"flows", "bursts", "smc"} {
		c.accept(question+" of "+c.name, history.Answer(judge.Range{}, c.ask(question, "--store", store)))
	}
	_, note := c.run("collector", "export", "--store", store, "--out", os.DevNull)
	c.accept("a pcapng export of "+c.name, history.Answer(judge.Range{}, c.parseNote(note)))

	for _, r := range parts(truth, 5) {
		from := r.From.Format(time.RFC3339Nano)
		to := r.To.Format(time.RFC3339Nano)
		answer := c.ask("flows", "--store", store, "--since", from, "--until", to)
		c.accept(fmt.Sprintf("flows of %s from %s to %s", c.name, from, to), history.Answer(r, answer))
	}

	dataset, exported := c.exportOnce(store)
	c.accept("the note of a Parquet export of "+c.name, history.Answer(judge.Range{}, exported))
	c.accept("a Parquet export of "+c.name, truth.Dataset(c.name, dataset, exported.AdmitsRemoval()))
	if dataset.Missing() != coverage.Missing() || len(dataset.Records) != len(records) {
		c.Errorf("Parquet has %d records and gaps of %d, and a query has %+v", len(dataset.Records), dataset.Missing(), coverage)
	}
	for _, ledger := range dataset.LastLedgers() {
		c.accept("Parquet's ledgers of "+c.name, history.Ledger(ledger, c.erased))
	}
	return findings{history, coverage, dataset}
}

// parts divides the time from the first frame to the last.
func parts(truth *judge.Truth, count int) (ranges []judge.Range) {
	first := time.Now()
	var last time.Time
	for _, s := range truth.Streams {
		from := s.Frames[0].At
		to := s.Frames[len(s.Frames)-1].At
		if from.Before(first) {
			first = from
		}
		if to.After(last) {
			last = to
		}
	}
	step := max(last.Sub(first)/time.Duration(count), time.Millisecond)
	for range count {
		ranges = append(ranges, judge.Range{From: first, To: first.Add(step)})
		first = first.Add(step)
	}
	return ranges
}

// wantAllStored fails the test unless every packet has a record in a history.
func (s *site) wantAllStored(o outcome) {
	s.Helper()
	if o.stored != o.sent || o.truth.Untapped > 0 {
		s.Errorf("%d of %d records are stored, and %d packets had none", o.stored, o.sent, o.truth.Untapped)
	}
}
