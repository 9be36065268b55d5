package console

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// counted is what the tests read of a reply.
type counted struct {
	Answer struct {
		Coverage struct{ Records, Matched, Lost int }
	}
	Trust           string
	Notes, Commands []string
	Blocks          int
}

func TestEachQuestionCountsItsRangeAndSaysWhatItLacks(t *testing.T) {
	c := newConsole(t)
	for _, name := range questions {
		whole := ask[counted](t, c, name+"?filter=src+203.0.113.9") // which no limit cuts short
		equal(t, name+": records", whole.Answer.Coverage.Records, storedSeconds*perSecond-lostRecords)
		equal(t, name+": lost", whole.Answer.Coverage.Lost, lostRecords)
		equal(t, name+": trust", whole.Trust, "missing")

		part := ask[counted](t, c, name+"?"+between(250, 430))
		equal(t, name+": records of a part", part.Answer.Coverage.Records, 180)
		equal(t, name+": trust of a part", part.Trust, "complete")
		const exactRange = " --store history --since 2026-03-02T00:00:02.5Z --until 2026-03-02T00:00:04.3Z"
		if !strings.Contains(part.Commands[0], exactRange) {
			t.Errorf("%s has the commands %q", name, part.Commands)
		}
	}
}

func TestAZoomOpensOnlyTheBlocksOfItsRange(t *testing.T) {
	c := newConsole(t)
	for _, call := range []string{"series?group=tcp_seq&", "top?group=tcp_seq&", "records?limit=5000&"} {
		whole := ask[counted](t, c, call).Blocks
		if whole < storedSeconds {
			t.Errorf("%s opens only %d blocks", call, whole)
		}
		// The stream's ledger is a block too, which spans all times.
		equal(t, call+"in one second", ask[counted](t, c, call+between(510, 511)).Blocks, 1+1)
		equal(t, call+"in three", ask[counted](t, c, call+between(550, 750)).Blocks, 3+1)
	}
}

func TestEachGroupsFilterLeadsToItsRecords(t *testing.T) {
	c := newConsole(t)
	top := ask[struct {
		Extra struct{ Groups [][]groupValue }
	}](t, c, "top?group=src&"+between(0, 400))
	equal(t, "groups", len(top.Extra.Groups), 4)
	for _, values := range top.Extra.Groups {
		equal(t, "filter", values[0].Filter, "src host "+values[0].Label)
		narrowed := ask[counted](t, c, "records?"+between(0, 400)+"&filter="+url.QueryEscape(values[0].Filter))
		equal(t, values[0].Filter, narrowed.Answer.Coverage.Matched, 100)
	}
}

func TestLossesTakeNoNoticeOfTheFilter(t *testing.T) {
	losses := ask[struct {
		Answer struct {
			Switches []struct {
				Records, Lost int
				LatestGap     span `json:"latest_gap"`
			}
			Closed   []struct{ Sent int } `json:"closed_streams"`
			Problems []struct{ Detail string }
		}
	}](t, newConsole(t), "losses?filter=udp").Answer
	if len(losses.Switches) != 1 || len(losses.Closed) != 1 || len(losses.Problems) != 1 {
		t.Fatalf("got %+v", losses)
	}
	leaf := losses.Switches[0]
	equal(t, "records", leaf.Records, storedSeconds*perSecond-lostRecords)
	equal(t, "lost", leaf.Lost, lostRecords)
	equal(t, "sent", losses.Closed[0].Sent, storedSeconds*perSecond)
	const afterGap = (lossySecond + 1) * perSecond
	equal(t, "start of the gap", leaf.LatestGap.From, timeOf(afterGap-lostRecords-1))
	equal(t, "end of the gap", leaf.LatestGap.To.Truncate(time.Microsecond), timeOf(afterGap))
}

func TestASeriesWithTooManyIntervalsNamesAStepThatFits(t *testing.T) {
	c := newConsole(t)
	refused := wantRefusal(t, c.get(t, "series?step=1us"), http.StatusUnprocessableEntity, "a step of ")
	_, remedy, _ := strings.Cut(refused.Message, "a step of ")
	step, _, _ := strings.Cut(remedy, ",")
	equal(t, "with a step of "+step, c.get(t, "series?step="+url.QueryEscape(step)).Code, http.StatusOK)
}

func TestDamageIsInTheNotesAndTheTrust(t *testing.T) {
	dir := writeHistory(t)
	paths, err := filepath.Glob(filepath.Join(dir, "*.rts"))
	check(t, err)
	content, err := os.ReadFile(paths[0])
	check(t, err)
	clear(content[len(content)/3 : len(content)/2])
	check(t, os.WriteFile(paths[0], content, 0o600))

	got := ask[counted](t, New(configOver(dir)), "records?limit=5000&"+between(0, lossySecond*perSecond))
	if got.Trust == "complete" || len(got.Notes) == 0 || !strings.Contains(got.Notes[0], filepath.Base(paths[0])) {
		t.Errorf("got %+v", got)
	}
}

func TestWithoutAHistoryQuestionsSayHowToGetOne(t *testing.T) {
	c := New(Config{Access: Access{Address: ownAddress}, Limits: AtOnce(1)})
	for _, call := range append([]string{"range", "export"}, questions...) {
		wantRefusal(t, c.get(t, call), http.StatusConflict, "--store")
	}
	equal(t, "source", ask[infoReply](t, c, "info").Source, nil)
}

// span is a timeSpan as a client reads it.
type span struct{ From, To time.Time }

type resolved struct{ Range, Stored span }

func TestARangeIsMadeExactAndCutToTheRecords(t *testing.T) {
	c := newConsole(t)
	end := timeOf(storedSeconds*perSecond - 1).Add(time.Nanosecond)
	for parameters, want := range map[string]span{
		"":                                     {start, end},
		"since=2026-03-02T00:00:01.000000007Z": {start.Add(time.Second + 7), end},
		"since=2026-03-02+09:00:05&tz=Asia/Tokyo": {start.Add(5 * time.Second), end},
		"until=2026-03-02T00:00:03Z":              {start, start.Add(3 * time.Second)},
		"since=2020-01-01":                        {start, end},
		"since=2026-03-01&until=2026-03-03":       {start.AddDate(0, 0, -1), start.AddDate(0, 0, 1)},
		"since=2026-03-03":                        {},
		"until=2026-03-01":                        {},
	} {
		equal(t, parameters, ask[resolved](t, c, "range?"+parameters).Range, want)
	}
	equal(t, "stored", ask[resolved](t, c, "range?since=2026-03-03").Stored, span{start, end})

	empty := t.TempDir()
	w, err := store.CreateHistory(empty, store.HistoryOptions{})
	check(t, err)
	check(t, w.Close())
	equal(t, "an empty history", ask[resolved](t, New(configOver(empty)), "range"), resolved{})
}

func TestARangeOfALiveHistoryShowsTheSilenceAtItsEnd(t *testing.T) {
	dir := writeHistory(t)
	w, err := store.CreateHistory(dir, store.HistoryOptions{})
	check(t, err)
	defer func() { check(t, w.Close()) }()
	c := New(configOver(dir))
	equal(t, "live", ask[infoReply](t, c, "info").Live, true)

	before := time.Now()
	got := ask[resolved](t, c, "range?since=2026-03-02T00:00:01Z").Range
	if got.To.Before(before.Add(-2*settleTime)) || got.To.After(time.Now().Add(-settleTime)) {
		t.Errorf("at %v, it ends at %v", before, got.To)
	}
	all := ask[resolved](t, c, "range")
	equal(t, "all of a history whose records are old", all.Range, all.Stored)
}

func TestAFilterIsCheckedAndCompleted(t *testing.T) {
	c := newConsole(t)
	try := func(before, after string) filterReply {
		return ask[filterReply](t, c, "filter?"+url.Values{"text": {before}, "after": {after}}.Encode())
	}
	got := try("tcp and ho", "st 10.0.0.1")
	offersHost := slices.ContainsFunc(got.Completions, func(c filter.Completion) bool { return c.Word == "host" })
	if got.Mistake != nil || got.Typed != "ho" || !offersHost {
		t.Errorf("got %+v", got)
	}
	got = try("tcp and ", "prot\u00e9 80")
	if got.Mistake == nil || got.Mistake.Before != "tcp and " || got.Mistake.Word != "prot\u00e9" {
		t.Errorf("got %+v", got.Mistake)
	}
	equal(t, "warnings", len(try("arp", "").Warnings), 1)
	equal(t, "completions of a long filter", len(try(strings.Repeat("tcp or ", 200), "udp").Completions), 0)
}

func TestTrustNamesTheWorstOfACoverage(t *testing.T) {
	change := map[string]func(*scan.Coverage){
		"open":    func(c *scan.Coverage) { c.CountedUntil = &start },
		"unused":  func(c *scan.Coverage) { c.Undecided = 1 },
		"missing": func(c *scan.Coverage) { c.Overrun = 1 },
		"unknown": func(c *scan.Coverage) { c.Inexact = 1 },
		"partial": func(c *scan.Coverage) { c.Partial = true },
	}
	coverage := new(scan.Coverage)
	equal(t, "at first", trust(coverage), "complete")
	for _, want := range []string{"open", "unused", "missing", "unknown", "partial"} {
		change[want](coverage)
		equal(t, fmt.Sprintf("%+v", coverage), trust(coverage), want)
	}
}
