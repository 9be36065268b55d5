package scan

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// This file writes histories, and keeps its own account of what they were given.

var check = testkit.Check

var start = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// recordID names a record, whether or not it was stored.
type recordID struct {
	epoch  uint32
	number uint64
}

// model is a history and the truth about it. Every record that is sent takes a second.
type model struct {
	*testing.T
	dir    string
	writer *store.HistoryWriter
	now    time.Time
	next   map[uint32]uint64 // by epoch, for each stream that is open
	opened map[uint32]time.Time
	sent   map[recordID]time.Time
}

func newModel(t *testing.T) *model {
	return &model{
		T:      t,
		dir:    t.TempDir(),
		now:    start,
		next:   map[uint32]uint64{},
		opened: map[uint32]time.Time{},
		sent:   map[recordID]time.Time{},
	}
}

func switchOf(epoch uint32) string { return fmt.Sprint("leaf", epoch) }

// openWriter starts a writer, whose blocks go to a new segment.
func (m *model) openWriter() {
	w, err := store.CreateHistory(m.dir, store.HistoryOptions{Wait: true})
	check(m, err)
	m.writer = w
	m.Cleanup(func() { _ = w.Close() })
}

// segment writes one segment.
func (m *model) segment(write func()) {
	m.openWriter()
	write()
	check(m, m.writer.Close())
}

// send writes a block with a stream's next records, after some that are lost.
func (m *model) send(epoch uint32, lost, count int) {
	first := m.next[epoch]
	if first == 0 {
		m.opened[epoch] = m.now
	}
	b := store.Batch{
		Switch:   switchOf(epoch),
		Epoch:    epoch,
		First:    first + uint64(lost),
		Records:  make([]byte, count*store.RecordSize),
		Clock:    store.Clock{Wall: start.UnixNano()},
		Gap:      store.Gap{Lost: uint64(lost)},
		GapStart: m.now.UnixNano(),
	}
	for i := range lost + count {
		m.sent[recordID{epoch, first + uint64(i)}] = m.now
		if i >= lost {
			b.Record(i - lost).Set(&store.Fields{Seq: uint32(first) + uint32(i), SwitchTime: uint64(m.now.Sub(start))})
		}
		m.now = m.now.Add(time.Second)
	}
	m.next[epoch] = first + uint64(lost+count)
	m.writer.Append(&b)
	m.writer.Flush()
}

func (m *model) closeStream(epoch uint32) {
	m.writer.CloseStream(&store.ClosedStream{
		Switch: switchOf(epoch),
		Epoch:  epoch,
		Opened: m.opened[epoch],
		Closed: m.now,
		Exact:  true,
		Ledger: store.Ledger{Sent: m.next[epoch]},
	})
	delete(m.next, epoch)
}

// writeSteadily writes segments of ten blocks of ten records, of stream 1, which closes at the end.
func (m *model) writeSteadily(segments int) {
	for number := 1; number <= segments; number++ {
		m.segment(func() {
			for range 10 {
				m.send(1, 0, 10)
			}
			if number == segments {
				m.closeStream(1)
			}
		})
	}
}

// writeAtRandom writes segments of three streams, which may be quiet for long.
// With turnover a stream may close, and a new one takes its place. The last segment closes them all.
func (m *model) writeAtRandom(random *rand.Rand, segments int, turnover bool) {
	epochs := []uint32{1, 2, 3}
	for number := 1; number <= segments; number++ {
		m.segment(func() {
			for range 2 + random.IntN(4) {
				i := random.IntN(1 + random.IntN(len(epochs)))
				m.send(epochs[i], random.IntN(2)*random.IntN(5), 1+random.IntN(9))
				if turnover && random.IntN(5) == 0 {
					m.closeStream(epochs[i])
					epochs[i] += 3
				}
			}
			for _, epoch := range epochs {
				if number == segments && m.next[epoch] > 0 {
					m.closeStream(epoch)
				}
			}
		})
	}
}

func (m *model) path(segment int) string {
	return filepath.Join(m.dir, fmt.Sprintf("%012d.rts", segment))
}

func (m *model) remove(segments ...int) {
	for _, segment := range segments {
		check(m, os.Remove(m.path(segment)))
	}
}

// blockEnds returns the offset after each block of a segment.
func (m *model) blockEnds(segment int) (ends []int64) {
	history, err := store.OpenHistory(m.dir)
	check(m, err)
	history.Damage = func(*store.DamageError) {}
	check(m, history.Blocks(store.Selection{}, func(b store.Block) error {
		if b.End().Segment == uint64(segment) {
			ends = append(ends, b.End().Offset)
		}
		return nil
	}))
	return ends
}

// cut leaves a segment its first blocks.
func (m *model) cut(segment, blocks int) {
	check(m, os.Truncate(m.path(segment), m.blockEnds(segment)[blocks-1]))
}

// harm does one of the things that can happen to a segment's file.
func (m *model) harm(random *rand.Rand, segment int) {
	ends := m.blockEnds(segment)
	end := ends[random.IntN(len(ends))]
	switch random.IntN(5) {
	case 0:
		m.remove(segment)
	case 1:
		check(m, os.Truncate(m.path(segment), 0))
	case 2:
		check(m, os.Truncate(m.path(segment), end))
	case 3:
		check(m, os.Truncate(m.path(segment), end-1))
	case 4:
		content, err := os.ReadFile(m.path(segment))
		check(m, err)
		content[end-1] ^= 1
		check(m, os.WriteFile(m.path(segment), content, 0o600))
	}
}

// answer is what a scan found.
type answer struct {
	*Coverage
	// accounted counts how often each record was handed on, or lay in a gap.
	accounted map[recordID]int
}

func (m *model) source() Source {
	source, err := Open(m.dir)
	check(m, err)
	return source
}

func (m *model) scan(scope Scope) answer { return m.scanWhile(m.source(), scope, func() {}) }

// scanWhile calls meanwhile once, when the first records have been handed on.
func (m *model) scanWhile(source Source, scope Scope, meanwhile func()) answer {
	a := answer{accounted: map[recordID]int{}}
	coverage, err := Parts(m.Context(), source, scope, nil, func(p *Part, _ *struct{}) error {
		for _, b := range p.Batches {
			for i := range b.Len() {
				a.accounted[recordID{b.Epoch, b.First + uint64(i)}]++
			}
			meanwhile()
			meanwhile = func() {}
		}
		for _, gap := range p.Gaps {
			for i := range gap.Len() + gap.Removed {
				a.accounted[recordID{gap.Epoch, gap.Next - 1 - i}]++
			}
		}
		return nil
	})
	check(m, err)
	a.Coverage = coverage
	return a
}

// unaccounted returns the records of a time range that an answer neither has nor counts.
// It fails the test if the answer counts a record twice, or one that was never sent.
func (m *model) unaccounted(a answer, scope Scope) (records []recordID) {
	m.Helper()
	for id, times := range a.accounted {
		if times > 1 || m.sent[id].IsZero() {
			m.Fatalf("%+v, sent at %v, is counted %d times", id, m.sent[id], times)
		}
	}
	if a.Records+a.Missing() != uint64(len(a.accounted)) {
		m.Fatalf("the parts account for %d, and the coverage is %+v", len(a.accounted), a.Coverage)
	}
	for id, at := range m.sent {
		if a.accounted[id] == 0 && scope.overlaps(at.UnixNano(), at.UnixNano()) {
			records = append(records, id)
		}
	}
	return records
}

// wantAllAccounted requires that each record that was sent is either there or counted, once.
func (m *model) wantAllAccounted(a answer) {
	m.Helper()
	unaccounted := m.unaccounted(a, Scope{})
	if len(unaccounted) > 0 {
		m.Fatalf("%d records such as %+v are neither there nor counted: %+v", len(unaccounted), unaccounted[0], a.Coverage)
	}
}
