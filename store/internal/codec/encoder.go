package codec

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/store/internal/column"
)

// Block is an encoded block, and what it adds to its segment's summary.
type Block struct {
	// Table is the flows, which can be read alone. Data is all the rest.
	Table, Data []byte

	// From and To are the earliest and the latest wall time of a record.
	From, To int64
	// Totals may have a port and second more than once.
	Totals []Total
	// Hashes has each HostHash and EndHash of the flows, once or more.
	Hashes []uint64
	Flows  Flows
}

// Encoder encodes one block at a time, and keeps its memory for the next. The zero value is ready for use.
type Encoder struct {
	// Hurried leaves out the Huffman codes, which saves time and costs room.
	Hurried bool

	columns     columns
	keys, forms rowSet
	states      []flowState
	sums        []Sums
	table       tableWriter
	changes     []uint64
	formColumns rowColumns
	passage     passage
	tally       tally
	seconds     secondsTally
	packer      column.Packer

	chunk struct {
		keys, forms [chunkRecords]row
		sums        [chunkRecords]uint32
	}
}

// Encode replaces b, whose memory it uses again, with the encoding of 1 to MaxRecords records. The runs must add up to them.
func (e *Encoder) Encode(b *Block, records []byte, runs []Run) {
	n := len(records) / recordSize
	start := timeOf((*record)(records))
	e.columns.resize(n)
	e.keys.reset()
	e.forms.reset()
	e.passage = passage{time: start}
	e.tally.reset(b.Totals)
	e.seconds.reset(b.Flows.seconds)
	eachChunk(runs, func(run *Run, from, to int) { e.takeApart(records[from*recordSize:to*recordSize], run, from, to) })
	b.Totals = e.tally.finish()
	b.From, b.To = e.tally.from, e.tally.to

	unit := divideTimes(e.columns.words[arrivals])
	b.Hashes = e.table.chooseModels(e.keys.rows, b.Hashes[:0])
	e.states = startStates(e.states, e.keys.rows, e.table.entries)
	all := e.columns.chunk(0, n)
	e.changes = resized(e.changes, n)
	e.changes = e.changes[:predict(e.states, &all, e.columns.words[arrivals], e.changes)]

	e.sumFlows()
	if e.tally.sawExcess {
		e.addExcess(records)
	}
	b.Flows.set(e.keys.rows[1:], e.sums, e.seconds.seconds)

	e.packer.LeastSaving = e.leastSaving(n)
	b.Table = e.table.appendTo(b.Table[:0], &e.packer, e.sums)
	b.Data = binary.AppendUvarint(b.Data[:0], start)
	b.Data = binary.AppendUvarint(b.Data, uint64(unit))
	b.Data = e.appendForms(b.Data)
	for _, words := range e.columns.words {
		b.Data = e.packer.AppendWords(b.Data, words)
	}
}

// sumFlows takes each flow's sums from its state, once that has counted the block's records.
func (e *Encoder) sumFlows() {
	e.sums = resized(e.sums, len(e.states)-1)
	for i := range e.sums {
		s := &e.states[i+1]
		e.sums[i] = Sums{Packets: uint64(s.packets), Bytes: uint64(s.bytes)}
	}
}

// leastSaving returns the bytes that coding must save on a column in a block of n records. A small
// block comes from a slow stream, which leaves time to code even the shortest columns.
func (e *Encoder) leastSaving(n int) int {
	if e.Hurried {
		return column.MaxLen
	}
	return n / 32 * n / (32 << 10)
}

// takeApart fills the columns from from up to to.
func (e *Encoder) takeApart(records []byte, run *Run, from, to int) {
	sums := e.chunk.sums[:to-from]
	icrc.Seals(sums, records)
	passage := e.columns.passageChunk(run, from, to)
	e.passage.strip(records, sums, &passage)
	e.tally.add(records, run)

	keys := e.chunk.keys[:to-from]
	forms := e.chunk.forms[:to-from]
	c := e.columns.chunk(from, to)
	strip(records, run.Switch, keys, forms, &c)
	e.keys.number(c.flows, keys)
	e.forms.number(c.forms, forms)
	e.seconds.add(records, run, c.flows, len(e.keys.rows)-1)
}

// appendForms appends the changes of form, and the forms. A change to a form that an earlier record had is
// that form's number. One to a new form has its model's number in the high half: the form is its XOR with that one.
func (e *Encoder) appendForms(dst []byte) []byte {
	forms := e.forms.rows
	e.formColumns.resize(len(forms) - 1)
	known := 0
	for i, change := range e.changes {
		form := int(uint32(change))
		if form <= known {
			e.changes[i] = uint64(form)
			continue
		}
		model := int(change >> oldFormShift)
		if model == 0 {
			model = known
		}
		e.formColumns.setXOR(known, &forms[form], &forms[model])
		e.changes[i] = uint64(known-model) << oldFormShift
		known++
	}
	dst = binary.AppendUvarint(dst, uint64(len(e.changes)))
	dst = binary.AppendUvarint(dst, uint64(known))
	dst = e.packer.AppendWords(dst, e.changes)
	return e.formColumns.appendTo(dst, &e.packer)
}
