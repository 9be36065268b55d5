package codec

import "math"

// Total is what one port of a switch carried in one second of wall time.
type Total struct {
	Port
	// Second counts from the Unix epoch.
	Second int64
	Sums
}

// Port is an egress port, or the ingress port of packets that had none.
type Port struct {
	Switch  uint16
	Number  uint16
	TapOnly bool
	// Kind is the records' byte of version and flags, without the flags of version 1.
	Kind uint8
}

// Sums adds up some records.
type Sums struct {
	Packets, Bytes       uint64
	MaxLatency, MaxQueue uint32
}

// Add adds other records.
func (s *Sums) Add(other Sums) {
	s.Packets += other.Packets
	s.Bytes += other.Bytes
	s.MaxLatency = max(s.MaxLatency, other.MaxLatency)
	s.MaxQueue = max(s.MaxQueue, other.MaxQueue)
}

const (
	noPort      = 0xffff
	kindMask    = 0xfc
	oneSecond   = int64(1e9)
	counterBits = 10
)

// counter adds up the latest records of one port. It is closed when a record of another port or second needs its place.
type counter struct {
	// port is a packed Port. It is 0 in a counter that is not in use.
	port uint64
	// start is when the second began, in ns since the Unix epoch.
	start                int64
	packets, bytes       uint32
	maxLatency, maxQueue uint32
}

// The parts of a packed Port. Its number is the low 16 bits.
const (
	portTapOnlyShift = 16
	portKindShift    = 24
	portSwitchShift  = 32
	portInUse        = 1 << 48
)

// tally adds up a block's records.
type tally struct {
	from, to int64 // the earliest and the latest wall time
	counters [1 << counterBits]counter
	// closed may have a port and second more than once.
	closed []Total
}

func (t *tally) reset(closed []Total) {
	t.from = math.MaxInt64
	t.to = math.MinInt64
	t.closed = closed[:0]
}

// add counts some records of a run.
func (t *tally) add(records []byte, run *Run) {
	for {
		records = records[recordSize*t.count(records, run):]
		if len(records) == 0 {
			return
		}
		r := (*record)(records)
		port, c := t.counterOf(r, run)
		t.close(c)
		time := run.Wall + ticksBetween(run.Clock, timeOf(r))
		*c = counter{port: port, start: time - (time%oneSecond+oneSecond)%oneSecond}
	}
}

// counterOf returns a record's packed port, and the place of that port's counter.
func (t *tally) counterOf(r *record, run *Run) (port uint64, c *counter) {
	port = uint64(be.Uint16(r[offOutPort:]))
	if port == noPort {
		port = uint64(be.Uint16(r[offInPort:])) | 1<<portTapOnlyShift
	}
	port |= uint64(r[offFlags]&kindMask)<<portKindShift | uint64(run.Switch)<<portSwitchShift | portInUse
	return port, &t.counters[port*golden>>(64-counterBits)]
}

// countPortable counts records up to the first whose counter is not open, and returns how many.
func (t *tally) countPortable(records []byte, run *Run) (counted int) {
	from, to := t.from, t.to
	for ; len(records) >= recordSize; records = records[recordSize:] {
		r := (*record)(records)
		port, c := t.counterOf(r, run)
		time := run.Wall + ticksBetween(run.Clock, timeOf(r))
		if c.port != port || uint64(time-c.start) >= uint64(oneSecond) {
			break
		}
		from = min(from, time)
		to = max(to, time)
		c.packets++
		c.bytes += uint32(be.Uint16(r[offFrameLen:]))
		c.maxLatency = max(c.maxLatency, be.Uint32(r[offLatency:]))
		c.maxQueue = max(c.maxQueue, be.Uint32(r[offL4Words:])&0xffffff)
		counted++
	}
	t.from, t.to = from, to
	return counted
}

func (t *tally) close(c *counter) {
	if c.port == 0 {
		return
	}
	t.closed = append(t.closed, Total{
		Port: Port{
			Switch:  uint16(c.port >> portSwitchShift),
			Number:  uint16(c.port),
			TapOnly: c.port>>portTapOnlyShift&1 != 0,
			Kind:    uint8(c.port >> portKindShift),
		},
		Second: c.start / oneSecond,
		Sums:   Sums{Packets: uint64(c.packets), Bytes: uint64(c.bytes), MaxLatency: c.maxLatency, MaxQueue: c.maxQueue},
	})
	c.port = 0
}

// finish closes every counter, and returns the totals.
func (t *tally) finish() []Total {
	for i := range t.counters {
		t.close(&t.counters[i])
	}
	return t.closed
}
