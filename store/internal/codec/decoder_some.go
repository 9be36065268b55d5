package codec

import "github.com/ringtap/ringtap/store/internal/column"

// This file decodes the records of a few flows. All columns must still be read, but no other record is put together.

// need is what a decoding needs of a flow.
type need uint8

const (
	needsNothing need = iota
	needsFields       // it predicts a flow that is wanted
	needsRecords
)

// flowNeed is a flow's need, and its place among the delays of a passage.
type flowNeed struct {
	need need
	port uint8
}

// picked is the switch's part of a record whose fields are needed.
type picked struct {
	index        int32
	wanted       bool
	queue        uint16
	latency      uint32
	time, oddity uint64
}

// DecodeFlows appends to records those of some flows, whose numbers are from 1, and returns
// them with the place of each in the block. The places are valid until the decoder is used again.
func (d *Decoder) DecodeFlows(records, table, data []byte, runs []Run, flows []uint32) ([]byte, []int, error) {
	n := 0
	for i := range runs {
		n += runs[i].Len
	}
	unit, changes, err := d.unpack(table, data, n)
	if err != nil {
		return nil, nil, err
	}
	d.needs = zeroed(d.needs, len(d.states))
	for flow := range d.needs {
		d.needs[flow].port = uint8(d.table.keys[flow][keyPath] >> keyOutPortLowShift)
	}
	for _, flow := range flows {
		if flow == 0 || int(flow) >= len(d.needs) {
			return nil, nil, column.ErrMalformed
		}
		d.needs[flow].need = needsRecords
		for peer := d.states[flow].peer; peer != 0 && d.needs[peer].need == needsNothing; peer = d.states[peer].peer {
			d.needs[peer].need = needsFields
		}
	}

	if d.pick(unit) != changes {
		return nil, nil, column.ErrMalformed
	}
	d.places = d.places[:0]
	if len(d.picked) == 0 {
		return records, nil, nil
	}
	all := d.columns.chunk(0, len(d.picked))
	restore(d.states, &all, d.changes)

	runStart := 0
	for i := range d.picked {
		p := &d.picked[i]
		if !p.wanted {
			continue
		}
		for int(p.index) >= runStart+runs[0].Len {
			runStart += runs[0].Len
			runs = runs[1:]
		}
		records = append(records, make([]byte, recordSize)...)
		r := records[len(records)-recordSize:]
		one := d.columns.chunk(i, i+1)
		rebuild(r, d.table.keys, d.forms, &one)
		p.put((*record)(r), runs[0].First+uint32(int(p.index)-runStart), runs[0].Epoch)
		d.seal(r)
		d.places = append(d.places, int(p.index))
	}
	return records, d.places, nil
}

// pick follows the passage through all records. It moves the fields and the changes of form that are
// needed to the start of their columns, and returns how many changes all records have.
func (d *Decoder) pick(unit int64) int {
	d.picked = d.picked[:0]
	words := &d.columns.words
	flows, needs := d.columns.flows, d.needs
	arrival, delay := words[arrivals][:len(flows)], words[delays][:len(flows)]
	size, odd := words[sizes][:len(flows)], words[oddities][:len(flows)]
	time, oddity := d.passage.time, uint64(0)
	var changes, keptChanges uint32
	for i, flow := range flows {
		n := needs[flow]
		time += uint64(unzigzag64(arrival[i]>>timeShift) * unit)
		port := &d.passage.delays[n.port]
		port.latency += unzigzag32(uint32(delay[i]))
		port.queue += uint32(unzigzag16(uint16(delay[i] >> 32)))
		oddity ^= odd[i]
		changed := oneIf(size[i]>>choicesShift&formChanged != 0)
		changes += changed
		if n.need == needsNothing {
			continue
		}

		to := len(d.picked)
		flows[to] = flow
		for _, values := range words {
			values[to] = values[i]
		}
		if changed != 0 {
			d.changes[keptChanges] = d.changes[changes-1]
			keptChanges++
		}
		d.picked = append(d.picked, picked{
			index:   int32(i),
			wanted:  n.need == needsRecords,
			queue:   uint16(port.queue),
			latency: port.latency,
			time:    time,
			oddity:  oddity,
		})
	}
	return int(changes)
}

// put is passage.rebuild for one record.
func (p *picked) put(r *record, number, epoch uint32) {
	be.PutUint32(r[offNumber:], number+uint32(p.oddity))
	be.PutUint16(r[offInPort+2:], uint16(p.time>>32))
	be.PutUint32(r[offInPort+4:], uint32(p.time))
	be.PutUint32(r[offLatency:], p.latency)
	be.PutUint16(r[offQueueLow:], p.queue)
	le.PutUint32(r[offSeal:], epoch^uint32(p.oddity>>32))
}
