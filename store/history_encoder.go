package store

import (
	"runtime"
	"unsafe"

	"github.com/ringtap/ringtap/store/internal/codec"
)

// maxEncoders bounds the goroutines that encode blocks, and so their memory.
const maxEncoders = 16

// encoderCount leaves a core to the callers of Append, unless those wait for the encoders anyway.
func encoderCount(opts HistoryOptions) int {
	cores := runtime.GOMAXPROCS(0)
	if !opts.Wait {
		cores--
	}
	return min(max(cores, 1), maxEncoders)
}

// encodedBlock is a block that is ready for the disk, but for the gaps that earlier blocks may leave.
type encodedBlock struct {
	header blockHeader
	runs   []blockRun

	// A block that is encoded by flows has these.
	codec.Block
	switches     []string
	filter       []byte
	switchTotals []byte

	// A plain block keeps its room, whose records these are.
	room    *blockRoom
	records []byte

	// ledger is the JSON in a block of that kind.
	ledger []byte
}

func (b *encodedBlock) appendDescription(desc []byte) []byte {
	if b.header.kind == kindLedger {
		return append(desc, b.ledger...)
	}
	if b.header.encoding == encodingFlows {
		return b.appendFlowsDescription(desc)
	}
	return appendRuns(desc, b.runs)
}

func (b *encodedBlock) data() []byte {
	if b.header.encoding == encodingFlows {
		return b.Data
	}
	return b.records
}

// size returns the bytes of memory that the block holds, without its room.
func (b *encodedBlock) size() int {
	runs := cap(b.runs) * int(unsafe.Sizeof(blockRun{}))
	totals := cap(b.Totals) * int(unsafe.Sizeof(codec.Total{}))
	return runs + totals + 8*cap(b.Hashes) + b.Flows.Size() + cap(b.filter) + cap(b.switchTotals) + cap(b.Table) + cap(b.Data)
}

// blockEncoder is what it takes to encode one block at a time.
type blockEncoder struct {
	codec codec.Encoder
	runs  codecRuns
}

// encodeQueued encodes blocks until Close. Several goroutines run it, and take the blocks in order.
func (w *HistoryWriter) encodeQueued() {
	for {
		w.memory.awaitDisk()
		b, ok := <-w.toEncode
		if !ok {
			return
		}
		b.encoded <- w.encode(b)
		runtime.Gosched() // a ring's reader may be waiting for this core
	}
}

func (w *HistoryWriter) encode(pending *pendingBlock) *encodedBlock {
	batches, records := pending.content()
	b := w.memory.takeEncoded()
	b.runs = appendBlockRuns(b.runs[:0], batches)
	h := &b.header
	*h = blockHeader{kind: kindRecords, encoding: encodingPlain, records: uint32(len(records) / RecordSize)}
	h.from, h.to = gapSpan(b.runs)

	if w.opts.Raw || len(records) == 0 {
		h.spanRecords(batches)
		b.room = pending.room
		b.records = records
		w.memory.hold(b)
		return b
	}

	e := w.memory.takeEncoder()
	e.runs.set(b.runs)
	e.codec.Hurried = !w.opts.Wait && w.memory.encodersLag()
	e.codec.Encode(&b.Block, records, e.runs.runs)
	b.switches = append(b.switches[:0], e.runs.switches...)
	b.filter = blockFilter(int(h.records), b.Hashes)
	b.switchTotals = blockTotals(int(h.records), b.Totals, b.switches)
	h.encoding = encodingFlows
	h.from = min(h.from, b.From)
	h.to = max(h.to, b.To)
	w.memory.hold(b)
	w.memory.freeEncoder(e, pending.room)
	return b
}

// spanRecords widens the header's time span to the records of some batches.
func (h *blockHeader) spanRecords(batches []Batch) {
	for i := range batches {
		b := &batches[i]
		for j := range b.Len() {
			t := b.Clock.UnixNano(b.Record(j))
			h.from = min(h.from, t)
			h.to = max(h.to, t)
		}
	}
}
