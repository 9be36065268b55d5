package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
)

// This file lets a block travel as it is stored, to be decoded elsewhere.

// AppendStored appends the block's bytes to dst, for ParseBlock. It appends nothing
// if a cap has removed the block. The errors are those of Read.
func (b Block) AppendStored(dst []byte, buffer *BlockBuffer) ([]byte, error) {
	desc, data, err := b.readBody(&buffer.body)
	if errors.Is(err, fs.ErrNotExist) {
		return dst, nil
	}
	if err != nil {
		return dst, b.asDamage(err)
	}
	dst = b.ref.appendTo(dst, 0)
	dst = append(dst, desc...)
	return append(dst, data...), nil
}

// AppendStoredFlows is AppendStored for a reader that needs only Flows and Outline. It leaves out the data, so Read fails on the copy.
func (b Block) AppendStoredFlows(dst []byte, buffer *BlockBuffer) ([]byte, error) {
	if b.ref.encoding != encodingFlows {
		return b.AppendStored(dst, buffer)
	}
	desc, err := b.readStart(int(b.ref.descSize), &buffer.body) // its parts have checksums of their own
	if err != nil {
		return dst, b.asDamage(err)
	}
	header := b.ref.blockHeader
	header.dataSize = 0
	return append(header.appendTo(dst, 0), desc...), nil
}

// StoredSize returns the bytes that the block takes, without its data and with it.
func (b Block) StoredSize() (withoutData, whole int) {
	return int(b.ref.size()) - int(b.ref.dataSize), int(b.ref.size())
}

// ParseBlock returns the block whose bytes AppendStored gave. They must not change while it is in use.
// Its End means nothing. The name stands for its file in a DamageError.
func ParseBlock(name string, stored []byte) (Block, error) {
	h, ok := parseBlockHeader(stored, 0)
	if !ok || h.size() != int64(len(stored)) || h.kind != kindRecords && h.kind != kindLedger {
		return Block{}, fmt.Errorf("a block from %s is damaged, or has a format that is newer than this program: upgrade ringtap", name)
	}
	return Block{path: name, ref: blockRef{blockHeader: h}, copied: bytes.NewReader(stored)}, nil
}
