//go:build !purego

package engine

import (
	"unsafe"

	"github.com/ringtap/ringtap/roce"
)

// fastBatch holds its pointers as numbers, since assembly has no write barriers.
// They are used only while the caller holds the frames, and the responder the queue pairs.
type fastBatch struct {
	packets [fastBatchSize][3]uintptr
	qps     [fastBatchSize]uintptr //nolint:unused // only the assembly uses it
	sums    [fastBatchSize]uint32
	writing int // the record that writeRecords has come to
}

func (b *fastBatch) list() *[fastBatchSize][]byte {
	return (*[fastBatchSize][]byte)(unsafe.Pointer(&b.packets))
}

// The assembly versions of the functions in batch_other.go, which says what they do.

func matchFrames(b *fastBatch, rc *Receiver, qps *[MaxQueuePairs]*softQP, frames [][]byte, end int, form roce.Form) int

func writeRecords(b *fastBatch, i, n int) int
