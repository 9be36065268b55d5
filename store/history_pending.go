package store

import "sync/atomic"

// blockRoom is the memory that a block is gathered in.
type blockRoom struct {
	records []byte
	batches []Batch
	mapped  bool // the records are outside Go's heap
}

// pendingBlock is a block on its way from Append to the disk. Any number of goroutines
// add to it at once: each claims its place, and then copies with no lock.
type pendingBlock struct {
	room *blockRoom
	// refusedBefore is the gaps between the block before and this one.
	refusedBefore []Batch

	// claimed counts the records and, from claimedBatch up, the batches that have a place.
	claimed atomic.Uint64
	// copying goes down for each batch that has been copied, and up by all of them when
	// the block is sealed. Whoever brings it back to 0 closes copied.
	copying atomic.Int64
	copied  chan struct{}

	encoded chan *encodedBlock
}

const (
	claimedBatch  = 1 << 32
	claimedSealed = 1 << 63
)

func newPendingBlock(room *blockRoom, refusedBefore []Batch) *pendingBlock {
	return &pendingBlock{room: room, refusedBefore: refusedBefore, copied: make(chan struct{}), encoded: make(chan *encodedBlock, 1)}
}

func splitClaimed(claimed uint64) (records, batches int) {
	return int(claimed % claimedBatch), int(claimed &^ claimedSealed / claimedBatch)
}

// add copies as much of a batch as there is room for, and reports whether that was all. If not, it leaves the rest in the batch.
func (b *pendingBlock) add(batch *Batch) (all bool) {
	for {
		claimed := b.claimed.Load()
		records, batches := splitClaimed(claimed)
		free := len(b.room.records)/RecordSize - records
		if claimed&claimedSealed != 0 || free == 0 || batches == len(b.room.batches) {
			return false
		}
		n := min(batch.Len(), free)
		if !b.claimed.CompareAndSwap(claimed, claimed+claimedBatch+uint64(n)) {
			continue
		}

		part := &b.room.batches[batches]
		*part = *batch
		part.Records = b.room.records[records*RecordSize:][:n*RecordSize]
		copy(part.Records, batch.Records)
		b.countCopying(-1)
		if n == batch.Len() {
			return true
		}
		*batch = batch.Slice(n, batch.Len())
		return false
	}
}

func (b *pendingBlock) countCopying(change int) {
	if b.copying.Add(int64(change)) == 0 {
		close(b.copied)
	}
}

// seal lets no more batches in.
func (b *pendingBlock) seal() {
	_, batches := splitClaimed(b.claimed.Or(claimedSealed))
	b.countCopying(batches)
}

// content waits until the batches of a sealed block have been copied, and returns them and their records.
func (b *pendingBlock) content() (batches []Batch, records []byte) {
	<-b.copied
	recordCount, batchCount := splitClaimed(b.claimed.Load())
	return b.room.batches[:batchCount], b.room.records[:recordCount*RecordSize]
}
