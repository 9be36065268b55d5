package codec

import "slices"

// This file adds up each flow of a block in each second of wall time.

// maxBlockSeconds is the most seconds that a block keeps sums for. One with more is of traffic too slow to gain from them.
const maxBlockSeconds = 4

// flowSecond is what a block's flows had in one second.
type flowSecond struct {
	// start is in ns since the Unix epoch.
	start int64
	// sums has each flow at its number, as far as it reaches. Many may have no packets.
	sums []Sums
}

// secondsTally adds up a block's records by flow and second.
type secondsTally struct {
	seconds []flowSecond
	// gaveUp means that the block has too many seconds or flows.
	gaveUp bool
}

// reset empties the tally, which takes over the memory of some seconds.
func (t *secondsTally) reset(seconds []flowSecond) { *t = secondsTally{seconds: seconds[:0]} }

// add counts some records of a run, given the number of each one's flow. The block has had flowCount flows so far.
func (t *secondsTally) add(records []byte, run *Run, flows []uint32, flowCount int) {
	for len(flows) > 0 && !t.gaveUp {
		second := t.secondOf(run.Wall + ticksBetween(run.Clock, timeOf((*record)(records))))
		if second == nil || flowCount > maxKeptFlows {
			t.seconds = t.seconds[:0]
			t.gaveUp = true
			return
		}
		second.sums = append(second.sums, make([]Sums, flowCount+1-len(second.sums))...)
		counted := second.count(records, run, flows)
		records = records[counted*recordSize:]
		flows = flows[counted:]
	}
}

// secondOf returns the second that holds a time, which it adds if need be. It returns nil if there is no room.
func (t *secondsTally) secondOf(time int64) *flowSecond {
	for i := range t.seconds {
		if t.seconds[i].holds(time) {
			return &t.seconds[i]
		}
	}
	count := len(t.seconds)
	if count == maxBlockSeconds {
		return nil
	}
	t.seconds = slices.Grow(t.seconds, 1)[:count+1]
	second := &t.seconds[count]
	second.start = startOfSecond(time)
	second.sums = second.sums[:0]
	return second
}

func (s *flowSecond) holds(time int64) bool { return uint64(time-s.start) < uint64(oneSecond) }

// count counts records up to the first of another second, and returns how many.
func (s *flowSecond) count(records []byte, run *Run, flows []uint32) int {
	// These are read once, since the compiler cannot tell that the sums do not change them.
	all := s.sums
	clock := run.Clock
	intoSecond := run.Wall - s.start
	for i, flow := range flows {
		r := (*record)(records[i*recordSize:])
		if uint64(intoSecond+ticksBetween(clock, timeOf(r))) >= uint64(oneSecond) {
			return i
		}
		sums := &all[flow]
		if isSoftware(r) {
			sums.addSoftware(r)
			continue
		}
		sums.Packets++
		sums.Bytes += uint64(be.Uint16(r[offFrameLen:]))
		sums.MaxLatency = max(sums.MaxLatency, be.Uint32(r[offLatency:]))
		sums.MaxQueue = max(sums.MaxQueue, be.Uint32(r[offL4Words:])&queueMask)
	}
	return len(flows)
}
