package robustness

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestWithNoFaultAllIsStored(t *testing.T) {
	s := newSite(t)
	s.begin("--store STORE --export EXPORT")
	s.send(5000)
	s.wantAllStored(s.finish())
}

func TestARestartsGapIsBookedOnce(t *testing.T) {
	s := newSite(t)
	c := s.c1
	p := c.behindProxy()
	s.begin("--store STORE")
	s.send(1000)
	c.awaitStored()
	c.process.Kill()
	s.send(5000)

	// The second kill comes when the gap is in the history, and before the checkpoint says so or the controller hears of it.
	path := filepath.Join(c.store(), "streams.json")
	var checkpoint []byte
	s.controller.Signal(syscall.SIGSTOP)
	c.start()
	p.at(p.before, "CloseStream", func() { checkpoint, _ = os.ReadFile(path) })
	killed := p.at(p.after, "CloseStream", c.process.Kill)
	s.controller.Signal(syscall.SIGCONT)
	s.awaitDone(killed)
	check(t, os.WriteFile(path, checkpoint, 0o600))

	c.start()
	s.settle()
	s.finish()
}

func TestALossBeforeAStreamsFirstRecordHasItsTime(t *testing.T) {
	s := newSite(t)
	s.begin("--store STORE")
	mend := s.c1.cutFrames()
	from := time.Now().Format(time.RFC3339Nano)
	s.send(1000)
	to := time.Now().Format(time.RFC3339Nano)
	time.Sleep(300 * time.Millisecond)
	mend()
	s.finish()
	coverage := s.ask("flows", "--store", s.c1.store(), "--since", from, "--until", to)
	if coverage.Lost < 1000 {
		t.Errorf("1,000 records were lost from %s to %s, and the coverage is %+v", from, to, coverage)
	}
}
