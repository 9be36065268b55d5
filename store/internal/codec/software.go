package codec

// This file adds up the records of software sources, whose lengths may pass 16 bits, and whose latency and queue depth may be unknown.

// In such a record, the latency's first byte may be a mark that there is none. The next is then the length's high byte.
const (
	softwareMask    = 0xf8 // of the flags
	softwareFlags   = 0x28
	markNoLatency   = 0xfe
	markLongOptions = 0xff // the record has a transport header where others of its version have a tunnel
	queueMask       = 0xffffff
)

func isSoftware(r *record) bool { return r[offFlags]&softwareMask == softwareFlags }

// hasTunnelRoom reports whether a record's bytes from offTunnel are the same in all packets of a flow.
func hasTunnelRoom(r *record) bool {
	return r[offFlags]>>4 != 1 && (!isSoftware(r) || r[offLatency] != markLongOptions)
}

// excessLength returns the part of a frame's length that its 16-bit field lacks.
func excessLength(r *record) uint64 {
	if !isSoftware(r) || r[offLatency] < markNoLatency {
		return 0
	}
	return uint64(r[offLatency+1]) << 16
}

// softwareCounter is a counter with room for longer frames. Its maxima are one more than the highest value, or 0 if none is known.
type softwareCounter struct {
	port  uint64
	start int64
	Sums
}

// countSoftware counts records up to the first that is a switch's, and returns how many.
func (t *tally) countSoftware(records []byte, run *Run) (counted int) {
	for ; len(records) >= recordSize && isSoftware((*record)(records)); records = records[recordSize:] {
		r := (*record)(records)
		port := packedPort(r, run)
		c := &t.softwareCounters[port*golden>>(64-softwareCounterBits)]
		time := run.Wall + ticksBetween(run.Clock, timeOf(r))
		if c.port != port || uint64(time-c.start) >= uint64(oneSecond) {
			t.closeSoftware(c)
			*c = softwareCounter{port: port, start: startOfSecond(time)}
		}
		t.from = min(t.from, time)
		t.to = max(t.to, time)

		t.sawExcess = t.sawExcess || excessLength(r) != 0
		c.addSoftware(r)
		counted++
	}
	return counted
}

func (s *Sums) addSoftware(r *record) {
	s.Packets++
	s.Bytes += excessLength(r) + uint64(be.Uint16(r[offFrameLen:]))
	if r[offLatency] < markNoLatency {
		s.MaxLatency = max(s.MaxLatency, be.Uint32(r[offLatency:])+1)
	}
	s.MaxQueue = max(s.MaxQueue, (be.Uint32(r[offL4Words:])+1)&queueMask) // an unknown one is all ones
}

func (t *tally) closeSoftware(c *softwareCounter) {
	if c.port != 0 {
		t.closed = append(t.closed, Total{Port: unpackPort(c.port), Second: c.start / oneSecond, Sums: c.Sums})
		c.port = 0
	}
}

// addExcess adds to the flows' sums what their records' 16-bit lengths lack.
func (e *Encoder) addExcess(records []byte) {
	for i, flow := range e.columns.flows {
		e.sums[flow-1].Bytes += excessLength((*record)(records[i*recordSize:]))
	}
}
