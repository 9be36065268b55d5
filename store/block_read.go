package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// Block is a part of a history that can be read alone, on any goroutine: up to
// 8,192 records, or one stream's ledger.
type Block struct {
	path    string
	segment uint64
	ref     blockRef
}

// BlockBuffer is the memory that a block is read into. The zero value is ready for use.
type BlockBuffer struct {
	body, records []byte
	batches       []Batch
	named         map[uint32]string
}

// Len returns the number of records in the block.
func (b Block) Len() int { return int(b.ref.records) }

// Span returns the earliest and latest time in the block.
func (b Block) Span() (from, to time.Time) { return time.Unix(0, b.ref.from), time.Unix(0, b.ref.to) }

// End returns the position after the block.
func (b Block) End() Position {
	return Position{Segment: b.segment, Offset: b.ref.offset + b.ref.size()}
}

// Read returns the block's batches, which are valid until buffer is used again. A
// ledger has none, and neither has a block that a cap has removed.
// The error is a DamageError, unless it may pass, as when too many files are open.
func (b Block) Read(buffer *BlockBuffer) ([]Batch, error) {
	buffer.batches = buffer.batches[:0]
	if b.ref.kind != kindRecords {
		return buffer.batches, nil
	}
	err := b.readBatches(buffer)
	return buffer.batches, b.asDamage(err)
}

func (b Block) readBatches(buffer *BlockBuffer) error {
	desc, records, err := b.readBody(&buffer.body)
	if err != nil {
		return err
	}
	if b.ref.encoding == encodingColumns {
		records, err = decodeColumns(buffer.records, records, b.Len())
		if err != nil {
			return err
		}
		buffer.records = records
	}

	if buffer.named == nil {
		buffer.named = map[uint32]string{}
	}
	buffer.batches, err = parseRuns(buffer.batches, desc, records, buffer.named)
	return err
}

// Run is the numbers that some consecutive records of a stream, and the gap before them, account for.
type Run struct {
	Switch string
	Epoch  uint32
	// Start is the first number, and End the one after the last.
	Start, End uint64
}

// Run returns the numbers that the batch accounts for.
func (b *Batch) Run() Run {
	return Run{Switch: b.Switch, Epoch: b.Epoch, Start: b.First - min(b.First, b.Gap.Len()), End: b.First + uint64(b.Len())}
}

// Runs is Read for a caller that needs only the numbers. It decodes no record.
func (b Block) Runs(buffer *BlockBuffer) (runs []Run, err error) {
	if b.ref.kind != kindRecords {
		return nil, nil
	}
	desc, _, err := b.readBody(&buffer.body)
	if err != nil {
		return nil, b.asDamage(err)
	}

	undecoded := slices.Grow(buffer.records[:0], b.Len()*RecordSize)[:b.Len()*RecordSize]
	buffer.records = undecoded
	buffer.batches, err = parseRuns(buffer.batches[:0], desc, undecoded, map[uint32]string{})
	for i := range buffer.batches {
		runs = append(runs, buffer.batches[i].Run())
	}
	return runs, b.asDamage(err)
}

// Ledger returns the block's ledger, or nil if it holds records. The errors are those of Read.
func (b Block) Ledger() (s *ClosedStream, err error) {
	if b.ref.kind != kindLedger {
		return nil, nil
	}
	desc, _, err := b.readBody(new([]byte))
	if err != nil {
		return nil, b.asDamage(err)
	}
	if err := json.Unmarshal(desc, &s); err != nil {
		return nil, b.asDamage(err)
	}
	return s, nil
}

// readBody opens the block's segment, and reads the block's body into *buf.
func (b Block) readBody(buf *[]byte) (desc, data []byte, err error) {
	f, err := os.Open(b.path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close() //nolint:errcheck // only read
	return readBlockBody(f, b.ref, buf)
}

// asDamage turns an error that lies with the block into a DamageError. A segment that a cap has removed is no error.
func (b Block) asDamage(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if mayPass(err) {
		return err
	}
	return &DamageError{Path: b.path, Offset: b.ref.offset, Size: b.ref.size(), Cause: err}
}
