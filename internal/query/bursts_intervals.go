package query

import (
	"cmp"
	"slices"
	"unsafe"
)

// Only a port's latest intervals are open, and can still get records. A record that comes later counts
// in the answer, but not towards the ranking. There are as many as the memory allows, between these bounds.
const minOpenIntervals, maxOpenIntervals = 64, 4096

// portIntervals finds the busiest intervals of every port.
type portIntervals struct {
	byPort    map[Port]*intervals
	top, open int
	memory    int64
}

// find returns a port's intervals, which it adds if need be.
func (p *portIntervals) find(port Port) (*intervals, error) {
	if found, ok := p.byPort[port]; ok {
		return found, nil
	}
	for p.bytes(len(p.byPort)+1) > p.memory {
		if p.open == minOpenIntervals {
			return nil, &TooManyError{What: CountedPorts, Limit: int64(len(p.byPort)), Memory: p.memory}
		}
		p.open /= 2
		for _, v := range p.byPort {
			v.rankOldest(max(len(v.open)-p.open, 0))
			v.open = slices.Clone(v.open)
		}
	}
	p.byPort[port] = newIntervals(p.top)
	return p.byPort[port], nil
}

// bytes returns the most memory that some ports take: their open intervals in a list that has just grown, and their bursts.
func (p *portIntervals) bytes(ports int) int64 {
	const burstBytes = 256
	return int64(ports) * int64(3*p.open*int(unsafe.Sizeof(interval{}))+p.top*burstBytes)
}

type interval struct {
	start int64
	bytes uint64
}

// intervals finds one port's busiest intervals, in bounded memory.
type intervals struct {
	open []interval // in order of time
	top  ranking[interval]
}

func newIntervals(top int) *intervals {
	busiestFirst := func(a, b *interval) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.start, b.start)) }
	return &intervals{top: ranking[interval]{size: top, compare: busiestFirst}}
}

func (v *intervals) add(start int64, bytes uint64, keptOpen int) {
	last := len(v.open) - 1
	if last >= 0 && v.open[last].start == start {
		v.open[last].bytes += bytes
		return
	}
	if len(v.open) >= 2*keptOpen {
		v.rankOldest(keptOpen)
	}

	i, found := len(v.open), false
	if i > 0 && start < v.open[i-1].start {
		i, found = slices.BinarySearchFunc(v.open, start, func(o interval, start int64) int { return cmp.Compare(o.start, start) })
	}
	if !found {
		v.open = slices.Insert(v.open, i, interval{start: start})
	}
	v.open[i].bytes += bytes
}

// rankOldest moves open intervals to the ranking.
func (v *intervals) rankOldest(count int) {
	for i := range count {
		v.top.offer(&v.open[i])
	}
	v.open = slices.Delete(v.open, 0, count)
}

// busiest returns the starts of the busiest intervals. Late records can have ranked one twice, and it is given once.
func (v *intervals) busiest() (starts []int64) {
	v.rankOldest(len(v.open))
	for _, found := range v.top.best() {
		if !slices.Contains(starts, found.start) {
			starts = append(starts, found.start)
		}
	}
	return starts
}
