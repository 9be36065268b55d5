package feed

import "github.com/ringtap/ringtap/store"

// backlogHalf is above queueSize, so that a subscriber who has caught up gets to try all of one take.
const backlogHalf = 4 << 20

// backlog is the latest batches, numbered from 0. Each subscriber goes through it at the pace of its own filter.
type backlog struct {
	older, newer queue
	start        uint64 // the number of older's first batch
}

func newBacklog() backlog {
	return backlog{older: queue{limit: backlogHalf}, newer: queue{limit: backlogHalf}}
}

// middle returns the number of newer's first batch.
func (l *backlog) middle() uint64 { return l.start + uint64(len(l.older.batches)) }

// end returns the number that the next batch will get.
func (l *backlog) end() uint64 { return l.middle() + uint64(len(l.newer.batches)) }

func (l *backlog) batch(number uint64) *store.Batch {
	if number < l.middle() {
		return &l.older.batches[number-l.start]
	}
	return &l.newer.batches[number-l.middle()]
}

// dropOlder forgets the older half, and uses its memory for the batches to come.
func (l *backlog) dropOlder() {
	l.start = l.middle()
	l.older, l.newer = l.newer, l.older.emptied()
}
