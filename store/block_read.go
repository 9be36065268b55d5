package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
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
func (b Block) End() Position { return Position{b.segment, b.ref.offset + b.ref.size()} }

// Read returns the block's batches, which are valid until buffer is used again. A
// ledger has none, and neither has a block that a cap has removed. The error is a DamageError.
func (b Block) Read(buffer *BlockBuffer) ([]Batch, error) {
	buffer.batches = buffer.batches[:0]
	err := b.parse(kindRecords, &buffer.body, func(desc, records []byte) (err error) {
		if b.ref.encoding == encodingColumns {
			if records, err = decodeColumns(buffer.records, records, b.Len()); err != nil {
				return err
			}
			buffer.records = records
		}
		if buffer.named == nil {
			buffer.named = map[uint32]string{}
		}
		buffer.batches, err = parseRuns(buffer.batches, desc, records, buffer.named)
		return err
	})
	return buffer.batches, err
}

// Ledger returns the block's ledger, or nil if it holds records. The error is a DamageError.
func (b Block) Ledger() (s *ClosedStream, err error) {
	if err = b.parse(kindLedger, new([]byte), func(desc, _ []byte) error { return json.Unmarshal(desc, &s) }); err != nil {
		return nil, err
	}
	return s, nil
}

// parse gives the parts of a block to take, if it is of a kind.
func (b Block) parse(kind blockKind, body *[]byte, take func(desc, data []byte) error) error {
	if b.ref.kind != kind {
		return nil
	}
	f, err := os.Open(b.path)
	if err == nil {
		defer f.Close() //nolint:errcheck // only read
		var desc, data []byte
		if desc, data, err = (&segmentReader{file: f}).readBlock(b.ref, body); err == nil {
			err = take(desc, data)
		}
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return &DamageError{Path: b.path, Offset: b.ref.offset, Size: b.ref.size(), Cause: err}
}
