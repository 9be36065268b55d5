package scan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ringtap/ringtap/store"
)

// memoryBlock is batches or a ledger that need no reading.
type memoryBlock struct {
	batches []store.Batch
	ledger  *store.ClosedStream
}

func (b memoryBlock) Read(*store.BlockBuffer) ([]store.Batch, error) { return b.batches, nil }
func (b memoryBlock) Ledger() (*store.ClosedStream, error)           { return b.ledger, nil }

// ringItems calls visit with the records of a disk buffer, a block at a time.
func (s Source) ringItems(n *numbering, visit func(item) error) error {
	const blockSize = 1 << 20
	ring, err := store.OpenRing(s.name)
	if err != nil {
		return fmt.Errorf("%w; name a history's directory, or a .ring file", err)
	}
	defer ring.Close() //nolint:errcheck // only read

	var gathered memoryBlock
	size := 0
	isFirst := true
	store.NewReader(ring, store.ReaderOptions{}).Finish(time.Now(), func(b *store.Batch) {
		if err != nil {
			return // the reader cannot be stopped
		}
		if isFirst && n.scope.hasSwitch(b.Switch) {
			_, oldest := b.GapSpan()
			n.coverage.noteOldest(n.scope, time.Unix(0, oldest), b.Run().Start > 0)
		}
		isFirst = false

		copied := *b
		copied.Records = slices.Clone(b.Records)
		gathered.batches = append(gathered.batches, copied)
		size += len(b.Records) + store.RecordSize
		if size >= blockSize {
			err = visit(item{block: gathered})
			gathered = memoryBlock{}
			size = 0
		}
	})
	if err := cmp.Or(err, ring.Err()); err != nil {
		return err
	}
	return visit(item{block: gathered})
}
