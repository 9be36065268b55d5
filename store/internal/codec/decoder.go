package codec

import (
	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/store/internal/column"
)

// Decoder decodes one block at a time, and keeps its memory for the next. The zero value is ready for use.
// Its errors are column.ErrMalformed.
type Decoder struct {
	table       Table
	columns     columns
	forms       []row
	formColumns rowColumns
	changes     []uint64
	states      []flowState
	passage     passage
	unpacker    column.Unpacker
	seals       [chunkRecords]uint32

	// These serve DecodeFlows.
	needs  []flowNeed
	picked []picked
	places []int
}

// Table reads the table of a block of n records from some switches. It is valid until the decoder is used again.
func (d *Decoder) Table(table []byte, n, switches int) (*Table, error) {
	if err := d.table.read(&d.unpacker, table, n); err != nil {
		return nil, err
	}
	for i := range d.table.keys {
		if int(d.table.keys[i].switchIndex()) >= switches {
			return nil, column.ErrMalformed
		}
	}
	return &d.table, nil
}

// Decode fills records, which has room for just the block's records. The runs must add up to them.
func (d *Decoder) Decode(records, table, data []byte, runs []Run) error {
	n := len(records) / recordSize
	unit, changes, err := d.unpack(table, data, n)
	if err != nil {
		return err
	}
	all := d.columns.chunk(0, n)
	if restore(d.states, &all, d.changes) != changes {
		return column.ErrMalformed
	}
	eachChunk(runs, func(run *Run, from, to int) {
		d.putTogether(records[from*recordSize:to*recordSize], run, unit, from, to)
	})
	return nil
}

// unpack reads all columns of a block of n records, and starts the passage and the flows' states.
// It returns the unit of time, and how many changes of form there are.
func (d *Decoder) unpack(table, data []byte, n int) (unit int64, changes int, err error) {
	if err := d.table.read(&d.unpacker, table, n); err != nil {
		return 0, 0, err
	}
	u := &d.unpacker
	u.Start(data)
	d.passage = passage{time: u.Number(clockMask)}
	unit = int64(u.Number(clockMask))
	changes, soundForms := d.readForms(n)
	d.columns.resize(n)
	for _, words := range d.columns.words {
		u.Words(words)
	}
	if u.Finish() != nil || n == 0 || !soundForms || !d.findFlows() {
		return 0, 0, column.ErrMalformed
	}
	d.states = startStates(d.states, d.table.keys, d.table.entries)
	return unit, changes, nil
}

// Flows returns the number of each record's flow, from 1, after a Decode that worked. It is valid until the decoder is used again.
func (d *Decoder) Flows() []uint32 { return d.columns.flows }

// readForms is the reverse of Encoder.appendForms. It leaves the forms' numbers in the changes, and returns how many there are.
func (d *Decoder) readForms(n int) (changes int, sound bool) {
	u := &d.unpacker
	changes = int(u.Number(uint64(n)))
	count := int(u.Number(uint64(changes)))
	d.changes = resized(d.changes, n)
	u.Words(d.changes[:changes])
	d.formColumns.read(u, count)

	d.forms = resized(d.forms, count+1)
	d.forms[0] = row{}
	known := 0
	for i, change := range d.changes[:changes] {
		if uint32(change) != 0 {
			if change > uint64(known) {
				return 0, false
			}
			continue
		}
		model := known - int(change>>oldFormShift)
		if model < 0 || known == count {
			return 0, false
		}
		d.formColumns.getXOR(known, &d.forms[known+1], &d.forms[model])
		known++
		d.changes[i] = uint64(known)
	}
	return changes, true
}

// findFlows follows the distances to each record's flow. It reports whether they give just the table's flows.
func (d *Decoder) findFlows() bool {
	flows := d.columns.flows
	var known uint32
	for i, arrival := range d.columns.words[arrivals] {
		distance := int(uint16(arrival))
		if distance > i {
			return false
		}
		known += oneIf(distance == 0)
		flows[i] = known
		flows[i] = flows[i-distance]
	}
	return int(known) == d.table.Len()
}

// putTogether makes the records from from up to to.
func (d *Decoder) putTogether(records []byte, run *Run, unit int64, from, to int) {
	c := d.columns.chunk(from, to)
	rebuild(records, d.table.keys, d.forms, &c)
	passage := d.columns.passageChunk(run, from, to)
	d.passage.rebuild(records, unit, &passage)
	d.seal(records)
}

// seal turns the sums in the seals' places of up to chunkRecords records into the seals.
func (d *Decoder) seal(records []byte) {
	seals := d.seals[:len(records)/recordSize]
	icrc.Seals(seals, records)
	for i, seal := range seals {
		le.PutUint32(records[i*recordSize+offSeal:], seal)
	}
}
