package store

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/klauspost/crc32"

	"github.com/ringtap/ringtap/store/internal/codec"
)

// This file is the blocks that are encoded by flows. Their description has these parts: the records' versions with the runs,
// a filter, the table of flows, and in a large block its totals. Each has a checksum, so that it can be read without the others.

// usualRunsSize is enough for the first part of most descriptions.
const usualRunsSize = 4 << 10

func (b *encodedBlock) appendFlowsDescription(desc []byte) []byte {
	desc = appendPart(desc, appendRuns(binary.AppendUvarint(nil, uint64(versionsOf(b.Totals))), b.runs))
	desc = appendPart(desc, b.filter)
	desc = appendPart(desc, b.Table)
	if b.switchTotals == nil {
		return desc
	}
	return appendPart(desc, b.switchTotals)
}

// appendPart appends the size of a part, the part, and its checksum.
func appendPart(b, part []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(part)))
	b = append(b, part...)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(part))
}

// cutPart is the reverse of appendPart.
func cutPart(b []byte) (part, rest []byte, err error) {
	d := descReader{rest: b}
	part = d.take(d.unsigned())
	sum := d.take(crc32.Size)
	if d.err != nil || binary.BigEndian.Uint32(sum) != crc32.ChecksumIEEE(part) {
		return nil, nil, errChecksum
	}
	return part, d.rest, nil
}

// skipParts returns what follows some parts, which it does not check.
func skipParts(b []byte, count int) []byte {
	d := descReader{rest: b}
	for range count {
		d.take(d.unsigned())
		d.take(crc32.Size)
	}
	return d.rest
}

// parseFirstPart fills the buffer's versions and runs, and returns the rest of the description.
func (buffer *BlockBuffer) parseFirstPart(desc []byte) (rest []byte, err error) {
	part, rest, err := cutPart(desc)
	if err != nil {
		return nil, err
	}
	d := descReader{rest: part}
	buffer.versions = recordVersions(d.unsigned())
	buffer.runs, err = parseRuns(buffer.runs[:0], d.rest)
	return rest, err
}

// tableOf returns the table of flows, given what follows the first part.
func tableOf(rest []byte) (table []byte, err error) {
	table, _, err = cutPart(skipParts(rest, 1))
	return table, err
}

// codecRuns is a block's runs as the codec takes them.
type codecRuns struct {
	runs []codec.Run
	// switches has the switches' names, in the order of their first runs.
	switches []string
}

func (c *codecRuns) set(runs []blockRun) {
	c.runs = c.runs[:0]
	c.switches = c.switches[:0]
	indexOf := map[string]uint16{}
	for i := range runs {
		run := &runs[i]
		index, known := indexOf[run.Switch]
		if !known {
			index = uint16(len(c.switches))
			indexOf[run.Switch] = index
			c.switches = append(c.switches, run.Switch)
		}
		c.runs = append(c.runs, codec.Run{
			Len:    run.count,
			Epoch:  run.Epoch,
			First:  uint32(run.First),
			Switch: index,
			Wall:   run.Clock.Wall,
			Clock:  run.Clock.Switch,
		})
	}
}

var decoders = sync.Pool{New: func() any { return new(codec.Decoder) }}

// decodeFlows fills the buffer with the n records of its runs, given what follows the first part of the description.
func (buffer *BlockBuffer) decodeFlows(rest, data []byte, n int) error {
	table, err := tableOf(rest)
	if err != nil {
		return err
	}
	decoder, _ := decoders.Get().(*codec.Decoder)
	defer decoders.Put(decoder)
	buffer.codecRuns.set(buffer.runs)
	buffer.records = slices.Grow(buffer.records[:0], n*RecordSize)[:n*RecordSize]
	if err := decoder.Decode(buffer.records, table, data, buffer.codecRuns.runs); err != nil {
		return err
	}
	buffer.flowNumbers = append(buffer.flowNumbers, decoder.Flows()...)
	return nil
}

// FlowNumbers returns the number of each record's Flow in its block, from 1, so that a reader can look each flow up once.
// It returns nil unless the batch is a part of what Read last gave from this buffer, and that block has a table of flows.
func (buffer *BlockBuffer) FlowNumbers(b *Batch) []uint32 {
	first := (cap(buffer.records) - cap(b.Records)) / RecordSize
	inBlock := b.Len() > 0 && first >= 0 && first+b.Len() <= len(buffer.flowNumbers)
	if !inBlock || recordAt(buffer.records, first) != b.Record(0) {
		return nil
	}
	return buffer.flowNumbers[first : first+b.Len()]
}

// Flow is the records of one block or segment that have the same switch and key.
type Flow struct {
	Switch string
	// Key has what they share, and zeros for the rest. Of its getters, these give the records' own values:
	// Known, Proto, InPort, HasInPort, OutPort, VLAN, IsIPv6, Src, Dst, Version, Tunnel, TunnelID, HasTunnelID,
	// and Ports if that says that it has any. Dropped says whether they were, but not why.
	// docs/formats.md lists its bytes.
	Key Record
	// Bytes adds up the frames' lengths.
	Packets, Bytes uint64
	// Maxima is set only in the flows of a FlowSecond.
	Maxima Maxima
}

// Flows calls visit with each of the block's flows until that returns false, and reads none of its records.
// The flow is valid until visit returns. If the block has records and no table of their flows, or has gone,
// ok is false, and only Read can tell. So it is with an error. The errors are those of Read.
func (b Block) Flows(buffer *BlockBuffer, visit func(*Flow) bool) (ok bool, err error) {
	if b.ref.kind != kindRecords || b.Len() == 0 {
		return true, nil
	}
	if b.ref.encoding != encodingFlows {
		return false, nil
	}
	err = b.visitFlows(buffer, visit)
	return err == nil, b.asDamage(err)
}

func (b Block) visitFlows(buffer *BlockBuffer, visit func(*Flow) bool) error {
	rest, err := b.readDescription(buffer, int(b.ref.descSize))
	if err != nil {
		return err
	}
	packed, err := tableOf(rest)
	if err != nil {
		return err
	}
	buffer.codecRuns.set(buffer.runs)
	_, err = visitTable(packed, nil, b.Len(), buffer.codecRuns.switches, visit)
	return err
}

// visitTable calls visit with each flow in a table of up to most, and reports whether it took them all. maxima may be nil.
func visitTable(packed, maxima []byte, most int, switches []string, visit func(*Flow) bool) (more bool, err error) {
	decoder, _ := decoders.Get().(*codec.Decoder)
	defer decoders.Put(decoder)
	table, err := decoder.Table(packed, most, len(switches))
	if err == nil && maxima != nil {
		err = decoder.ReadMaxima(maxima)
	}
	if err != nil {
		return false, err
	}

	var flow Flow
	for i := range table.Len() {
		var index uint16
		index, flow.Packets, flow.Bytes = table.Flow(i, (*[RecordSize]byte)(&flow.Key))
		flow.Switch = switches[index]
		if maxima != nil {
			latency, queueDepth := table.Maxima(i)
			flow.Maxima = maximaOf(&flow.Key, latency, queueDepth)
		}
		if !visit(&flow) {
			return false, nil
		}
	}
	return true, nil
}
