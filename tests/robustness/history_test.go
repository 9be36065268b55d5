package robustness

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// smallSegments gives segments of 2 MiB, each of about 16,000 records, and keeps about seven.
const smallSegments = "--store STORE --store-raw --store-max-size 16MiB"

func TestTheBooksSurviveAFullDisk(t *testing.T) {
	for name, meanwhile := range map[string]func(*collector){
		"the stream closes": func(c *collector) {
			c.replaceStreams()
			c.awaitClosed(1)
		},
		"the collector stops": func(c *collector) {
			c.process.Stop()
			c.start()
		},
		"the collector is killed": func(c *collector) {
			c.process.Kill()
			c.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.c1
			s.begin("--store STORE")
			s.send(3000)
			c.awaitStored()
			mend := c.fillDisk()
			s.send(20000)
			c.awaitFailing(true)
			meanwhile(c)
			s.settle()
			c.awaitStored() // while the disk is still full

			mend()
			c.awaitMetric("ringtap_history_failing", 0) // with no record to prove it
			o := s.finish()
			if o.sent-o.stored < 15000 {
				t.Errorf("the disk was not full: %d of %d records are stored", o.stored, o.sent)
			}
		})
	}
}

func TestTheBooksSurviveIOErrors(t *testing.T) {
	testkit.Need(t, testkit.Program("strace"))
	for _, calls := range []string{"pwrite64", "fsync"} {
		t.Run(calls, func(t *testing.T) {
			s := newSite(t)
			c := s.c1
			s.begin("--store STORE")
			s.load()
			mend := c.failCalls(calls)
			c.awaitFailing(true)
			s.replaceStreams()
			c.awaitClosed(1)
			mend()
			s.finish()
			if calls == "fsync" && !strings.Contains(c.log(), "is incomplete") {
				t.Error("the collector has stopped with no word of the fsync that failed")
			}
		})
	}
}

// sendStored sends packets no faster than the collector reads them.
func (c *collector) sendStored(count int) {
	c.Helper()
	for ; count > 0; count -= 10000 {
		c.send(min(count, 10000))
		c.awaitMetric(`ringtap_records_collected_total{switch="edge1"}`, c.frames(c.name))
	}
}

// sendInSmallBlocks fills each segment with several blocks, however fast the machine is. The cap must remove none meanwhile.
func (c *collector) sendInSmallBlocks(count int) {
	c.Helper()
	const blockRecords = 2500
	for ; count > 0; count -= blockRecords {
		c.send(min(count, blockRecords))
		c.awaitStored()
	}
}

func TestHolesInAHistoryAreCounted(t *testing.T) {
	s := newSite(t)
	c := s.c1
	s.begin(smallSegments)
	c.sendInSmallBlocks(36000)
	o := s.finish()
	s.wantAllStored(o)

	for name, damage := range map[string]func(path string) error{
		"deleted":              os.Remove,
		"emptied":              func(path string) error { return os.Truncate(path, 0) },
		"cut at a block's end": cutAfterFirstBlock,
	} {
		dir := filepath.Join(t.TempDir(), "copy")
		check(t, os.CopyFS(dir, os.DirFS(c.store())))
		s.note("the second segment is %s", name)
		check(t, damage(filepath.Join(dir, filepath.Base(c.segments()[1]))))
		got := c.examine(o.truth, dir).coverage
		if got.Removed == 0 || got.Records+got.Removed != o.sent {
			t.Errorf("with a segment %s, the coverage of %d records is %+v", name, o.sent, got)
		}
	}

	check(t, os.Remove(c.segments()[0]))
	c.examine(o.truth, c.store())
	_, note := s.run("collector", "flows", "--store", c.store(), "--since", "1h")
	if !strings.Contains(note, "the range starts before the oldest kept record") {
		t.Errorf("without its first segment, a history says: %s", note)
	}
}

func cutAfterFirstBlock(path string) error {
	history, err := store.OpenHistory(filepath.Dir(path))
	if err != nil {
		return err
	}
	var size int64
	err = history.Blocks(store.Selection{After: store.Position{Segment: 2}}, func(b store.Block) error {
		if size == 0 {
			size = b.End().Offset
		}
		return nil
	})
	if err != nil {
		return err
	}
	return os.Truncate(path, size)
}

func TestASlowQuerySaysWhatTheCapTookFromIt(t *testing.T) {
	s := newSite(t)
	c := s.c1
	s.begin(smallSegments)
	c.sendInSmallBlocks(100000)
	before := s.frames(c.name)
	lastButOne := c.segments()[len(c.segments())-2]

	// Nobody reads the query's output, so it stands still while the cap removes all but two of its segments.
	// Blocks that are still on their way may cost one more, and the last must stay to show what came before it.
	query := s.command("collector", "query", "--store", c.store(), "--json")
	query.Env = append(os.Environ(), "GOMAXPROCS=1") // it reads ahead by the number of cores
	out, err := query.StdoutPipe()
	check(t, err)
	check(t, query.Start())
	t.Cleanup(func() { _ = query.Process.Kill() })
	start := make([]byte, 1)
	_, err = io.ReadFull(out, start)
	check(t, err)
	for c.segments()[0] < lastButOne && s.frames(c.name) < 1e6 {
		c.sendStored(5000)
	}
	rest, err := io.ReadAll(out)
	check(t, err)
	check(t, query.Wait())

	records, coverage := s.decodeAnswer(append(start, rest...), true)
	_, err = s.truth().History(c.name, records)
	s.accept("the slow query's records", err)
	stream := records[len(records)-1].Seq + 1 // its records, as far as the query has come
	if coverage.Removed == 0 || coverage.Records+coverage.Missing() != stream || stream < before {
		t.Errorf("the query gave %d records, up to number %d of at least %d, and says %+v", len(records), stream, before, coverage)
	}
	s.finish()
}

func TestTheExportWaitsOutAPassingError(t *testing.T) {
	testkit.Need(t, testkit.Program("strace"))
	s := newSite(t)
	c := s.c1
	s.begin("--store STORE --export EXPORT --export-every 100ms")
	s.send(1000)
	c.awaitStored()
	s.load()
	mend := c.failSomeOpens(c.segments()[0])
	s.await(c.process, "too many open files")
	time.Sleep(2 * time.Second)
	mend()
	o := s.finish()
	exported := len(s.readDataset(c.export).Records)
	if uint64(exported) != o.stored {
		t.Errorf("%d of %d records are exported", exported, o.stored)
	}
}

func TestADeletedHistoryIsNoticed(t *testing.T) {
	for name, path := range map[string]func(*collector) string{
		"the live segment": func(c *collector) string { return c.segments()[0] },
		"the directory":    (*collector).store,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.c1
			s.begin("--store STORE")
			s.send(1000)
			c.awaitStored()
			c.erase(path(c))
			c.awaitFailing(true)
			s.await(c.process, "was deleted")
			c.awaitFailing(false)

			_, _, err := s.try("collector", "serve", "--engine", "memory", "--listen", "127.0.0.1:0", "--store", c.store())
			testkit.Says(t, err, "another collector")
			s.send(2000)
			o := s.finish()
			if o.stored != o.sent-1000 {
				t.Errorf("%d of %d records are stored, and 1,000 were deleted", o.stored, o.sent)
			}
		})
	}
}

func TestTheExportGoesOnAfterTheAgeCapHasRemovedAll(t *testing.T) {
	s := newSite(t)
	c := s.c1
	s.begin("--store STORE --store-max-age 2s --export EXPORT --export-every 100ms")
	for range 4 { // a segment each
		s.send(250)
		time.Sleep(500 * time.Millisecond)
	}
	s.controller.Stop()
	s.run("controller", "remove", "--config", s.configPath)
	testkit.Eventually(t, func() error {
		if len(c.segments()) > 0 {
			return fmt.Errorf("there are still %v", c.segments())
		}
		return nil
	})

	c.process.Stop()
	c.start()
	s.apply()
	s.send(1000)
	o := s.finish()
	exported := len(s.readDataset(c.export).Records)
	if uint64(exported) != o.sent {
		t.Errorf("%d of %d records are exported", exported, o.sent)
	}
}
