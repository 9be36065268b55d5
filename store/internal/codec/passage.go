package codec

// This file is the switch's part of a record: the number, the time, the latency, the queue depth and the seal.

const (
	clockMask = 1<<48 - 1
	timeShift = 16 // of the time in the arrivals
)

// passage is what the records so far predict of the switch's part of the next.
type passage struct {
	time   uint64
	oddity uint64
	// delays has the last latency and queue depth of each egress port, by the port's low byte.
	delays [256]struct{ latency, queue uint32 }
}

// passageChunk is the words of some consecutive records of a run.
type passageChunk struct {
	arrivals, delays, oddities []uint64
	first, epoch               uint32
}

func (c *columns) passageChunk(run *Run, from, to int) passageChunk {
	return passageChunk{
		arrivals: c.words[arrivals][from:to],
		delays:   c.words[delays][from:to],
		oddities: c.words[oddities][from:to],
		first:    run.First,
		epoch:    run.Epoch,
	}
}

func timeOf(r *record) uint64 { return be.Uint64(r[offInPort:]) & clockMask }

// ticksBetween returns to minus from on the 48-bit clock, which wraps.
func ticksBetween(from, to uint64) int64 { return int64(to-from) << 16 >> 16 }

// stripPortable sets the chunk's words. The sums are those of icrc.Seals.
func (p *passage) stripPortable(records []byte, sums []uint32, c *passageChunk) {
	time, oddity := p.time, p.oddity
	for i, sum := range sums {
		r := (*record)(records[i*recordSize:])
		c.arrivals[i] = zigzag64(ticksBetween(time, timeOf(r))) << timeShift
		time = timeOf(r)

		port := &p.delays[r[offOutPort+1]]
		latency := be.Uint32(r[offLatency:])
		queue := be.Uint16(r[offQueueLow:])
		c.delays[i] = uint64(zigzag32(latency-port.latency)) | uint64(zigzag16(queue-uint16(port.queue)))<<32
		port.latency = latency
		port.queue = uint32(queue)

		own := uint64(be.Uint32(r[offNumber:])-c.first-uint32(i)) | uint64(sum^c.epoch)<<32
		c.oddities[i] = own ^ oddity
		oddity = own
	}
	p.time, p.oddity = time, oddity
}

// rebuildPortable is the reverse of stripPortable, for records that have their ports. In the seal's
// place it puts the sum, from which icrc.Seals gives the seal.
func (p *passage) rebuildPortable(records []byte, unit int64, c *passageChunk) {
	time, oddity := p.time, p.oddity
	for i, arrival := range c.arrivals {
		r := (*record)(records[i*recordSize:])
		time += uint64(unzigzag64(arrival>>timeShift) * unit)
		be.PutUint16(r[offInPort+2:], uint16(time>>32))
		be.PutUint32(r[offInPort+4:], uint32(time))

		port := &p.delays[r[offOutPort+1]]
		port.latency += unzigzag32(uint32(c.delays[i]))
		port.queue += uint32(unzigzag16(uint16(c.delays[i] >> 32)))
		be.PutUint32(r[offLatency:], port.latency)
		be.PutUint16(r[offQueueLow:], uint16(port.queue))

		oddity ^= c.oddities[i]
		be.PutUint32(r[offNumber:], c.first+uint32(i)+uint32(oddity))
		le.PutUint32(r[offSeal:], c.epoch^uint32(oddity>>32))
	}
	p.time, p.oddity = time, oddity
}

// divideTimes finds the greatest unit, such as a capture's microsecond, of which
// all steps in time are multiples, and divides them by it. The arrivals have no distances yet.
func divideTimes(arrivals []uint64) (unit int64) {
	for _, arrival := range arrivals {
		unit = gcd(unzigzag64(arrival>>timeShift), unit)
		if unit == 1 {
			return 1
		}
	}
	if unit == 0 {
		return 1
	}
	for i, arrival := range arrivals {
		arrivals[i] = zigzag64(unzigzag64(arrival>>timeShift)/unit) << timeShift
	}
	return unit
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}
